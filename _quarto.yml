# The documentation site. nbs/_quarto.yml includes this file, because nbdev looks for the settings there.
format:
  html:
    theme: cosmo
    toc: true

website:
  title: acat-ascm
  navbar:
    search: true
  sidebar:
    style: floating
