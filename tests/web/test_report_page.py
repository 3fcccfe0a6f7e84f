"""The ledger's HTML file, on paper and on a phone."""

import base64
import json
import re
from collections import Counter
from datetime import date
from statistics import median

import pytest
from browsing import as_phone, in_scheme, page_size, text, texts
from ledgers import ESCAPES, HOSTILE, record
from prepared import prepared
from selenium.webdriver.common.by import By

pytestmark = pytest.mark.slow
MONTHS = [f"{2024 + month // 12}-{month % 12 + 1:02}" for month in range(17)]
LABELS = ("scenario", "requirement", "review")


def fifteen_escapes(repo):
    """Over 17 months, from three of five landings. Gives the page."""
    names = [f"change{number}" for number in range(5)]
    for name in names:
        repo.branch(name, {name: "x"})
    origins = repo.land(*names).data["results"][:3]
    files = {}
    for number, month in enumerate([*MONTHS[:2], *MONTHS[4:]]):
        origin = origins[number % 3]
        files[f"{ESCAPES}/escape{number:02}.json"] = record(
            f"escape{number:02}",
            origin="escape",
            reason=None,
            of=origin["commit"],
            link={"state": "gated", "receipt": origin["receipt"], "commit": origin["commit"]},
            label=LABELS[number % 2 + number % 5 // 4],
            summary=f"Mend `parse()` for a rather long list of cases that goes on and on, to the END{number:02}",
            introduced_at="2024-01-01T00:00:00Z",
            fixed_at=f"{month}-11T00:00:00Z",
            paths=[f"src/a/deeply/nested/folder/part{number:02}.py"],
        )
    repo.commit(files)
    return repo.text("escape", "report", "--format", "html").out


def show(repo, browser, page):
    repo.write({"../report.html": page.encode()})
    browser.get(f"file://{repo.path.parent}/report.html")


@pytest.fixture
def report(repo, browser):
    show(repo, browser, prepared(repo, fifteen_escapes))


@pytest.mark.usefixtures("report")
def test_its_figures_match_an_independent_count(repo, browser):
    records = [json.loads(path.read_text()) for path in (repo.path / ESCAPES).iterdir()]
    days = [(date.fromisoformat(each["fixed_at"][:10]) - date(2024, 1, 1)).days for each in records]
    rate = len({each["of"] for each in records}) / len(repo.receipts())
    assert texts(browser, "main > .figures b") == ["?", str(len(records)), str(len(records))]
    assert texts(browser, "section .figures b") == [str(len(records)), "0", str(median(days)), f"{rate:.1%}", "0"]
    by_month = Counter(each["fixed_at"][:7] for each in records)
    assert texts(browser, ".chart li") == [f"{by_month[month]}{month}" for month in MONTHS]
    bars = dict(zip(texts(browser, ".bar .name > span"), texts(browser, ".bar b"), strict=True))
    assert {label: int(bars[label]) for label in LABELS} == Counter(each["label"] for each in records)
    assert len(texts(browser, "[id^=record-]")) == len(re.findall("fixed in", text(browser))) == len(records)


@pytest.mark.usefixtures("report")
def test_printed_it_has_everything(repo, browser, needs):
    needs("pdftotext")
    for scheme, (width, height) in {"light": (8.5, 11), "dark": (8.27, 11.69)}.items():
        in_scheme(browser, scheme)
        pdf = browser.execute_cdp_cmd("Page.printToPDF", {"paperWidth": width, "paperHeight": height})["data"]
        repo.write({"../report.pdf": base64.b64decode(pdf)})
        printed = repo.sh("pdftotext -layout ../report.pdf -").out
        assert f"shop at {repo.rev()[:12]}, as of {date.today()}" in printed
        assert any(re.findall(r"\d{4}-\d\d", line) == MONTHS for line in printed.splitlines())
        by_path = printed.partition("By path")[2].partition("By worker")[0]
        records = printed.partition("newest first")[2]
        assert all(f"part{number:02}.py" in by_path and f"END{number:02}" in records for number in range(15))
        shapes = repo.sh("pdftocairo -svg -l 1 ../report.pdf -").out
        reds = re.findall(r'<g (?:fill="|style="fill:)rgb\(([\d.]+)%[^>]*>\s*<use', shapes)
        assert reds
        assert max(map(float, reds)) < 50  # no pale text


@pytest.mark.usefixtures("report")
def test_on_a_phone_nothing_is_out_of_sight(browser):
    as_phone(browser)
    assert page_size(browser)[0] <= 360
    edges = "return [...document.querySelectorAll('td, .chart span')].map(each => each.getBoundingClientRect().right)"
    assert max(browser.execute_script(edges)) <= 360
    assert browser.find_element(By.XPATH, "//td[@data-name='proof']").is_displayed()
    assert "`" not in text(browser, "body")
    assert "parse()" in texts(browser, "td code")


def test_text_stays_text_and_bars_are_to_scale(repo, browser):
    keys = {"origin": "escape", "of": repo.rev(), "summary": HOSTILE, "worker": HOSTILE, "paths": [HOSTILE]}
    labels = {"a": "review", "b": "review", "c": "flagged"}
    repo.commit({f"{ESCAPES}/{name}.json": record(name, label=label, **keys) for name, label in labels.items()})
    assert "\x1b" not in repo.text("escape", "report").out
    as_phone(browser)
    show(repo, browser, repo.text("escape", "report", "--format", "html").out)
    assert browser.title.startswith("Escapes on main")
    assert not browser.find_elements("css selector", "script, img, link, a:not([href^='#'])")
    assert "<script>document.title" in browser.find_element("tag name", "body").text
    review, flagged = browser.find_elements("css selector", "rect:not(.track)")[:2]
    assert review.rect["width"] == pytest.approx(2 * flagged.rect["width"], abs=2)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
