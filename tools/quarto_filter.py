"Quarto's filter from a notebook to a page. Unlike nbdev's own, it shows the exported code."

import json
import re
import sys
from collections import Counter

from address import with_address

FIRST_CELL = re.compile(r"(<tr[^>]*>\s*)<th\b[^>]*>(.*?)</th>", re.DOTALL)
HEADING = re.compile(r"^(#{1,2}) (.+?)( \{#.+\})?$", re.MULTILINE)


def without_row_numbers(table: str) -> str:
    "A pandas table without its index, if that has no name and only counts the rows from 0."
    head, _, body = table.partition("<tbody>")
    corners, index = ([text for _, text in FIRST_CELL.findall(part)] for part in (head, body))
    counts_rows = index == [str(row) for row in range(len(re.findall(r"<th\b", body)))]
    return FIRST_CELL.sub(r"\1", table) if index and counts_rows and set(corners) <= {"", "&nbsp;"} else table


def with_owners(markdown: str) -> str:
    "Entries of the reference that share a name each get their group's, since a search result shows no more."
    counts, group = Counter(name for level, name, _ in HEADING.findall(markdown) if level == "##"), ""

    def heading(found: re.Match) -> str:
        nonlocal group
        level, name, anchor = found.groups("")
        if level == "#":
            group = name
        elif counts[name] > 1 and anchor:
            return f"## {name} [({group})]{{.kind}}{anchor}"
        return found[0]

    return HEADING.sub(heading, markdown)


def with_alt_text(markdown: str) -> str:
    "Quarto would make a caption of a picture's alt text, and leave it none."
    return re.sub(r"!\[(.+?)\](\(\S+?\))", lambda found: f"![]{found[2]}{{fig-alt={json.dumps(found[1])}}}", markdown)


def rewrite_outputs(cell: dict) -> None:
    for data in (output.get("data", {}) for output in cell.get("outputs", [])):
        # Quarto takes any HTML output for a widget, and fetches scripts for it from another host. Markdown needs none.
        if html := "".join(data.pop("text/html", [])):
            html = re.sub(r"(?s)<table.*?</table>", lambda table: without_row_numbers(table[0]), html)
            data["text/markdown"] = [f"```{{=html}}\n{html}\n```\n"]
        elif "text/markdown" in data:
            data["text/markdown"] = with_owners("".join(data["text/markdown"])).splitlines(keepends=True)


def as_shell(cell: dict, script: str) -> list[dict]:
    "A `%%bash` cell as commands that can be pasted, and then what they printed."
    commands = {"cell_type": "markdown", "metadata": {}, "source": [f"```sh\n{script}\n```\n"]}
    return [commands] + [cell | {"source": ["#| echo: false\n", "pass"]}] * bool(cell["outputs"])


def page(notebook: dict) -> dict:
    cells = []
    for cell in notebook["cells"]:
        rewrite_outputs(cell)
        source = with_address("".join(cell["source"]))
        if cell["cell_type"] == "markdown":
            source = with_alt_text(source)
        if source.startswith("%%bash"):
            cells += as_shell(cell, source.partition("\n")[2])
        elif not source.startswith(("#| default_exp", "#| hide")):
            cells.append(cell | {"source": source.removeprefix("#| export\n").splitlines(keepends=True)})
    opening = re.match(r"# (.+)\n\n(?:> (.+)\n?)?((?s:.*))", "".join(cells[0]["source"]))
    assert opening, "A notebook starts with its title."
    title, summary, rest = opening.groups("")
    front = f"---\ntitle: {json.dumps(title)}\ndescription: {json.dumps(summary)}\n---\n"
    # Quarto's search drops the headings inside a page's first element, so that is an empty one.
    rest = "```{=html}\n<div></div>\n```\n\n" + rest
    first = [
        {"cell_type": "raw", "metadata": {}, "source": [front]},
        cells[0] | {"source": rest.splitlines(keepends=True)},
    ]
    return notebook | {"cells": first + cells[1:]}


if __name__ == "__main__":
    json.dump(page(json.load(sys.stdin.buffer)), sys.stdout)
