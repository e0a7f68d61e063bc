"The built site, in a headless Chromium: `make test-site`."

import json
import re
import shutil
import threading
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
PROSE = """() => {
    const main = document.querySelector('main').cloneNode(true);
    main.querySelectorAll('pre, code, math, .cell-output').forEach(own => own.remove());
    return main.textContent;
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


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole_at_a_phones_width(name, site, browser):
    with browser.new_page(viewport={"width": 390, "height": 800}) as page:
        faults = []
        page.route(lambda url: not url.startswith(site), lambda route: route.abort())
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("requestfailed", lambda request: faults.append(request.url))
        page.on("response", lambda response: response.ok or faults.append(response.url))
        page.goto(site + name)
        links = page.eval_on_selector_all("a[href]", "links => links.map(link => link.href)")
        paths = {unquote(urlsplit(link).path)[1:] or "index.html" for link in links if link.startswith(site)}
        assert paths == set(PAGES)  # no link is broken, and the sidebar leaves no page out
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert not re.search(r"\$|\\\|", page.evaluate(PROSE)) and not page.locator("merror").count()
        assert r"\|" not in "".join(page.locator("main td, main :not(pre) > code").all_inner_texts())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert faults == []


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
        if entry["href"].startswith("reference") and re.fullmatch(r"[\w-]+(\(\))?", entry["section"]):
            entries.setdefault(entry["section"].removesuffix("()"), set()).add(entry["href"])
    assert {"multilabel", "--review", "predict_proba", "max_length", "pool_shares"} <= set(entries)
    missed = {}
    with browser.new_page() as page:
        page.goto(site)
        for name, places in entries.items():
            page.locator("#quarto-search input").fill(name)
            (results := page.locator(f".aa-Panel a.search-result-link[href*='q={name}']")).first.wait_for()
            links = results.evaluate_all("links => links.slice(0, 2).map(link => link.href)")
            if places.isdisjoint(found := [re.sub(r"\?[^#]*", "", link).removeprefix(site) for link in links]):
                missed[name] = found
    assert missed == {}


def test_equations_are_drawn_and_search_finds_their_page(site, browser):
    with browser.new_page() as page:
        page.goto(site)
        page.locator("#quarto-search input").press_sequentially("stair learning")
        expect(page.locator(".aa-Panel a[href*='ascm/stair.html']").first).to_be_visible()
        page.goto(site + "ascm/stair.html")
        expect(page.locator("math").first).to_be_visible()
