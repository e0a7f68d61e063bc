"Quarto's filter from a notebook to a page. Unlike nbdev's own, it shows the exported code."

import json
import re
import sys

from address import with_address


def inline_html(cell: dict) -> None:
    "Quarto takes any HTML output for a widget, and fetches scripts for it from another host. Markdown needs none."
    for data in (output.get("data", {}) for output in cell.get("outputs", [])):
        if html := "".join(data.pop("text/html", [])):
            data["text/markdown"] = [f"```{{=html}}\n{html}\n```\n"]


def as_shell(cell: dict, script: str) -> list[dict]:
    "A `%%bash` cell as commands that can be pasted, and then what they printed."
    commands = {"cell_type": "markdown", "metadata": {}, "source": [f"```sh\n{script}\n```\n"]}
    return [commands] + [cell | {"source": ["#| echo: false\n", "pass"]}] * bool(cell["outputs"])


def page(notebook: dict) -> dict:
    cells = []
    for cell in notebook["cells"]:
        inline_html(cell)
        source = with_address("".join(cell["source"]))
        if source.startswith("%%bash"):
            cells += as_shell(cell, source.partition("\n")[2])
        elif not source.startswith(("#| default_exp", "#| hide")):
            cells.append(cell | {"source": source.removeprefix("#| export\n").splitlines(keepends=True)})
    opening = re.match(r"# (.+)\n\n(?:> (.+)\n?)?((?s:.*))", "".join(cells[0]["source"]))
    assert opening, "A notebook starts with its title."
    title, summary, rest = opening.groups("")
    front = f"---\ntitle: {json.dumps(title)}\ndescription: {json.dumps(summary)}\n---\n"
    first = [
        {"cell_type": "raw", "metadata": {}, "source": [front]},
        cells[0] | {"source": rest.splitlines(keepends=True)},
    ]
    return notebook | {"cells": first + cells[1:]}


if __name__ == "__main__":
    json.dump(page(json.load(sys.stdin.buffer)), sys.stdout)
