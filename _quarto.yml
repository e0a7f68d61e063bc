# The site. Paths start from nbs/, whose _quarto.yml includes this file.
project:
  output-dir: _docs
  resources: [site.js]

ipynb-filters: [../tools/quarto_filter.py]

format:
  html:
    theme: [cosmo, site.scss]
    include-after-body:
      text: <script src="/site.js"></script>
    toc: true
    grid:
      body-width: 950px # a line of code has up to 120 characters
      margin-width: 200px
    html-math-method: mathml # needs no script from another host

website:
  title: acat-ascm
  page-navigation: true
  bread-crumbs: false
  search:
    show-item-context: parent
  # The sidebar is for readers. Every other page is in the map of the code, in contributing.ipynb.
  sidebar:
    style: docked
    search: true
    collapse-level: 2
    contents:
      - text: Start here
        href: index.ipynb
      - install.ipynb
      - how_to.ipynb
      - section: The classifier
        contents:
          - tutorials/spreadsheet.ipynb
          - tutorials/inbox.ipynb
          - tutorials/finding.ipynb
          - tutorials/changing.ipynb
          - section: Guides
            contents:
              - data/readers.ipynb
              - data/labels.ipynb
              - sources/languages.ipynb
              - fewshot/config.ipynb
              - api/estimate.ipynb
              - api/evaluation.ipynb
              - api/explanation.ipynb
              - api/suggestions.ipynb
              - api/widget.ipynb
              - api/counting.ipynb
              - api/export.ipynb
              - fewshot/student.ipynb
          - section: Benchmarks
            contents:
              - benchmarks/jobs.ipynb
              - benchmarks/suite.ipynb
              - benchmarks/finding.ipynb
              - benchmarks/trust.ipynb
              - benchmarks/speed.ipynb
              - benchmarks/cost.ipynb
          - section: Reference
            contents:
              - reference.ipynb
              - reference/commands.ipynb
              - reference/settings.ipynb
              - reference/report.ipynb
      - section: The course
        contents:
          - course/prompting.ipynb
          - section: ASCM
            href: ascm/overview.ipynb
            contents:
              - ascm/head.ipynb
              - ascm/synonyms.ipynb
              - ascm/model.ipynb
              - ascm/stair.ipynb
              - ascm/distillation.ipynb
              - ascm/method.ipynb
          - section: aCat
            href: acat/overview.ipynb
            contents:
              - acat/prompt_encoder.ipynb
              - acat/corrector.ipynb
              - acat/model.ipynb
              - acat/stages.ipynb
          - section: Our method
            href: fewshot/overview.ipynb
            contents:
              - sources/index.ipynb
              - sources/task.ipynb
              - sources/mask.ipynb
              - sources/embedder.ipynb
              - sources/entailment.ipynb
              - fewshot/fusion.ipynb
              - fewshot/pool.ipynb
              - fewshot/model.ipynb
              - fewshot/fit.ipynb
      - section: The papers' results
        contents:
          - reports/claims.ipynb
          - section: Tables and studies
            contents:
              - reports/ascm.ipynb
              - reports/acat.ipynb
              - benchmarks/ascm.ipynb
              - benchmarks/planted_word.ipynb
              - benchmarks/superglue.ipynb
              - reports/paper_scale.ipynb
          - experiments/papers/reproduce.ipynb
          - experiments/free_gpu.ipynb
          - tutorials/your_idea.ipynb
      - contributing.ipynb
      - credit.ipynb
