"The built site, in a headless Chromium: `make test-site`."

import json
import re
import shutil
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.site
NBS = Path(__file__).parent.parent / "nbs"
PAGES = sorted(
    path.relative_to(NBS).with_suffix(".html").as_posix()
    for path in NBS.rglob("*.ipynb")
    if not any(part.startswith((".", "_")) for part in path.relative_to(NBS).parts)
)
PHONE, LAPTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 800}
PROSE = """() => {
    const main = document.querySelector('main').cloneNode(true);
    main.querySelectorAll('pre, code, math, .cell-output').forEach(element => element.remove());
    return main.textContent;
}"""
# Each fault in a page's layout, by its kind and the start of its text.
LAYOUT_FAULTS = """async () => {
    document.querySelectorAll('main details').forEach(details => details.open = true);
    await new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    const faults = [], all = selector => [...document.querySelectorAll(selector)];
    const check = (holds, kind, element) => holds || faults.push(`${kind}: ${element.textContent.trim().slice(0, 60)}`);
    const scrolls = element => element.scrollWidth > element.clientWidth + 1;
    check(document.documentElement.scrollWidth <= innerWidth, 'the page scrolls sideways', document.head);
    for (const block of all('main div.sourceCode:not(.cell-code), main .cell-output-stderr pre'))
        check(!scrolls(block), 'a command or notice is clipped', block);
    for (const block of all('main div.sourceCode, main pre, main table').filter(scrolls)) {
        const frame = block.closest('div.sourceCode') ?? block;
        check(getComputedStyle(frame).backgroundImage.includes('gradient'), 'nothing shows that it scrolls', block);
    }
    for (const image of all('main img')) check(image.alt.trim(), 'a picture has no alt text', image.closest('main'));
    for (const table of all('main table:has(tbody tr)')) {
        const names = [...table.tBodies[0].rows].map(row => row.cells[0]);
        const counts = names.every((cell, row) => cell.textContent.trim() === String(row));
        check(!counts || table.tHead?.querySelector('tr:last-child > *').textContent.trim(), 'row numbers', table);
        for (const cell of table.querySelectorAll('tbody td, tbody th')) {
            const wraps = !/nowrap|^pre$/.test(getComputedStyle(cell).whiteSpace);
            check(wraps || !/[a-z]{3,} [a-z]{3,}/i.test(cell.textContent), 'text does not wrap', cell);
        }
        if (!scrolls(table)) continue;
        table.scrollLeft = table.scrollWidth;
        const name = names[0].getBoundingClientRect(), frame = table.getBoundingClientRect();
        check(name.left >= frame.left - 1, 'row names scroll away', names[0]);
        check(name.width < 0.65 * frame.width, 'row names cover their rows', names[0]);
        check(!table.querySelector('td.row-name.number:not(:first-child)'), 'figures stay as if names', names[0]);
    }
    return faults;
}"""


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=NBS / "_docs")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "Chromium is not on the path."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def linked_pages(page, selector, site):
    links = page.eval_on_selector_all(f"{selector} a[href]", "links => links.map(link => link.href)")
    paths = (unquote(urlsplit(link).path) for link in links if link.startswith(site))
    return {re.sub("/$", "/index.html", path)[1:] for path in paths}


def search(page, query, site):
    "The results' addresses, best first."
    page.locator("#quarto-search input").fill(query)
    (results := page.locator(f".aa-Panel a.search-result-link[href*='q={query}']")).first.wait_for()
    links = results.evaluate_all("links => links.map(link => link.href)")
    return [re.sub(r"\?[^#]*", "", link).removeprefix(site) for link in links]


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole_on_a_phone_and_a_laptop(name, site, browser):
    with browser.new_page(viewport=PHONE) as page:
        faults = []
        page.route(lambda url: not url.startswith(site), lambda route: route.abort())
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("requestfailed", lambda request: faults.append(request.url))
        page.on("response", lambda response: response.ok or faults.append(response.url))
        page.goto(site + name)
        faults += linked_pages(page, "body", site) - set(PAGES)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert not re.search(r"\$|\\\|", page.evaluate(PROSE)) and not page.locator("merror").count()
        assert r"\|" not in "".join(page.locator("main td, main :not(pre) > code").all_inner_texts())
        for viewport in (PHONE, LAPTOP):
            page.set_viewport_size(viewport)
            faults += [f"at {viewport['width']}, {fault}" for fault in page.evaluate(LAYOUT_FAULTS)]
        assert faults == []


def test_the_sidebar_is_short_and_with_the_map_of_the_code_reaches_every_page(site, browser):
    with browser.new_page(viewport=LAPTOP) as page:
        page.goto(site + "contributing.html")
        assert page.locator("#quarto-sidebar .menu-text:visible").count() <= 25
        assert linked_pages(page, ":is(#quarto-sidebar, #a-map-of-the-code)", site) == set(PAGES)


@pytest.mark.parametrize("viewport", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_the_first_screen_has_a_way_into_both_halves_and_a_picture_that_a_tap_enlarges(viewport, site, browser):
    with browser.new_page(viewport=viewport, has_touch=True) as page:
        page.goto(site)
        for way_in in ("tutorials/", "course/"):
            expect(page.locator(f"main a[href*='{way_in}']").first).to_be_in_viewport(ratio=1)
        expect(picture := page.locator("main img").first).to_be_in_viewport(ratio=0.9)
        picture.tap()
        enlarged = page.locator("dialog[open] img")
        assert enlarged.bounding_box()["width"] >= 1.5 * picture.bounding_box()["width"]
        page.touchscreen.tap(200, 400)
        expect(enlarged).to_have_count(0)


def test_on_a_phone_a_verdict_stands_beside_its_claim(site, browser):
    with browser.new_page(viewport=PHONE) as page:
        page.goto(site + "reports/claims.html")
        table = page.locator("main table", has=page.locator("th:text-is('verdict')")).first
        frame, verdict = table.bounding_box(), table.locator("th:text-is('verdict')").bounding_box()
        assert verdict["x"] + verdict["width"] <= frame["x"] + frame["width"]


def test_every_link_to_a_section_finds_it():
    pages = {name: (NBS / "_docs" / name).read_text(encoding="utf-8") for name in PAGES}
    anchors = {f"{name}#{anchor}" for name, html in pages.items() for anchor in re.findall(r' id="([^"]+)"', html)}
    links = {
        (name, urljoin(name, unquote(link)))
        for name, html in pages.items()
        for link in re.findall(r'<a href="([^":]*#[^"]+)"', html)
    }
    assert links and {(name, link) for name, link in links if link not in anchors} == set()


def test_search_finds_each_entry_of_the_reference_among_its_first_two_results(site, browser):
    entries = {}
    for entry in json.loads((NBS / "_docs/search.json").read_bytes()):
        name = re.fullmatch(r"([\w-]+)(\(\))?( \(.+\))?", entry["section"])  # which may end in its group
        if entry["href"].startswith("reference") and name:
            entries.setdefault(name[1], set()).add(entry["href"])
    assert {"multilabel", "--review", "predict_proba", "max_length", "pool_shares"} <= set(entries)
    with browser.new_page() as page:
        page.goto(site)
        found = {name: search(page, name, site)[:2] for name in entries}
    assert {name: links for name, links in found.items() if entries[name].isdisjoint(links)} == {}


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("imbalanced", "how_to.html#handle-imbalanced"),
        ("long documents", "how_to.html#classify-long"),
        ("save model", "how_to.html#save-a-model"),
        ("how to install", "how_to.html#how-to-install"),
        ("SCM", "ascm/head.html"),
    ],
)
def test_search_answers_the_words_that_people_use(query, answer, site, browser):
    with browser.new_page() as page:
        page.goto(site)
        found = search(page, query, site)[:3]
    assert any(link.startswith(answer) for link in found), found


def test_no_two_search_results_look_alike():
    entries = json.loads((NBS / "_docs/search.json").read_bytes())
    shown = Counter((entry["title"], entry["section"]) for entry in entries)
    assert [result for result, count in shown.items() if count > 1] == []


def test_equations_are_drawn_and_search_finds_their_page(site, browser):
    with browser.new_page() as page:
        page.goto(site)
        page.locator("#quarto-search input").press_sequentially("stair learning")
        expect(page.locator(".aa-Panel a[href*='ascm/stair.html']").first).to_be_visible()
        page.goto(site + "ascm/stair.html")
        expect(page.locator("math").first).to_be_visible()
