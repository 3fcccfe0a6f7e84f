"""Every landing, rollback and escape can be found, and leads to the others."""

import ledgers
import pytest
from browsing import as_phone, follow, page_size, press, shows, text, texts
from harness import ROLLED_BACK, SMOKE, UNIT, wait_for
from ledgers import declare, landed, missed_copy, opened
from prepared import prepared
from selenium.webdriver.common.by import By

from gitloop.status import landings

pytestmark = pytest.mark.slow


def test_finding_a_landing(repo, browser, visit):
    work = repo.start("fees", "--intent", "Raise the delivery fee")
    work.write({"shop/fees.txt": "5"})
    work.sh("git add -A && git commit -qm Five --author='Second Author <second@example.com>'")
    receipt = repo.land("fees").result["receipt"]
    landed(repo, "team/wide", {f"many/{number}.txt": "line\n" * 60 for number in range(321)})
    for words in ("shop/fees.txt", "FEES", "second author"):
        assert [each.receipt.name for each in landings.entries(opened(repo), "main", words=words.split())] == ["fees"]
    ledgers.history(repo, [("other.txt", str(number)) for number in range(150)])
    visit("/landings")
    browser.find_element(By.NAME, "q").send_keys("delivery five")
    press(browser, "Search")
    wait_for(lambda: texts(browser, "#landings li a") == ["fees"], 30)

    visit("/landings")
    pages = [texts(browser, "#landings li .code")]
    for label in ("Older", "Older", "Newer", "Newer"):
        follow(browser, label)
        pages.append(texts(browser, "#landings li .code"))
    assert pages == pages[::-1]
    assert len({commit for page in pages for commit in page}) == 150
    assert not texts(browser, "#newer")

    for name in ("fees", receipt, repo.rev("main~151^2")):
        visit(f"/landings/{name}")
        facts = dict(zip(texts(browser, ".facts th"), texts(browser, ".facts td"), strict=True))
        assert (facts["author"], facts["landed by"]) == ("Second Author", "Test")
        assert facts["check"].endswith(": ./check.sh")

    visit("/landings/team/wide")
    assert len(texts(browser, "#diff summary")) == 321
    assert page_size(browser)[1] < 3000
    browser.find_element(By.XPATH, "//summary[.='many/99.txt']").click()
    follow(browser, "Show this file alone", "details[open]")
    assert (texts(browser, "#diff .path"), len(texts(browser, "#diff .add"))) == (["many/99.txt"], 60)


def test_log_takes_paths_and_show_names_people(repo):
    for name, path in {"fees": "shop/fees.txt", "docs": "shop.txt", "tax": "shop/tax.md"}.items():
        landed(repo, name, {path: "x"})

    def names(folder, *paths):
        return [each["name"] for each in folder.text("log", "--json", *paths).data["receipts"]]

    assert names(repo, "shop") == names(repo, "./shop/") == names(repo.at("shop"), ".") == ["tax", "fees"]
    assert names(repo, "*.txt") == names(repo.at("shop"), "--", "fees.txt", "../shop.txt") == ["docs", "fees"]
    assert "No landing on main changed none" in repo.text("log", "none").out
    shown = repo.loop("show", "fees").data
    assert (shown["authors"], shown["landed_by"], shown["commands"]) == (["Test"], "Test", {"unit": "./check.sh"})


def test_a_rollback_leads_to_its_landing_and_the_work(repo, browser, visit):
    repo.configure(UNIT + SMOKE)
    work = repo.task("cart", {"cart.txt": "LATE\n"})
    assert repo.land("cart").verdict == ROLLED_BACK
    visit("/changes/cart")
    assert "+LATE" in text(browser, "#landed")
    assert "No file changes" not in text(browser)
    follow(browser, "rolled back by", "#fate")
    assert "rollback on main" in text(browser, "h1")
    for said in ("cart.txt:1:LATE", "The work is kept, in the task cart", "git loop land cart"):
        assert said in text(browser, "#fate")
    follow(browser, "cart (", "#fate")
    assert "landing on main" in text(browser, "h1")
    work.commit({"cart.txt": "fine\n"})
    again = repo.land("cart").result["commit"]
    shows(browser, f"It has landed again, as cart ({again[:7]})", "#fate")


def land_a_rule(repo):
    bad, fix = missed_copy(repo)
    declare(fix, bad, "surface")
    fix.loop("escape", "learn")
    fix.commit({}, "Record it")
    return bad, repo.land("fix").result["commit"]


@pytest.fixture
def escaped(repo):
    """An escape with a rule, and the commits of its origin and its fix."""
    return prepared(repo, land_a_rule)


def test_the_ledger_leads_everywhere(escaped, browser, visit):
    bad, fix = escaped
    as_phone(browser)
    visit(f"/landings/{bad}")
    follow(browser, "client.js", "#escapes")
    row = "tr:has(:target)"
    shows(browser, "fixed in", row)
    follow(browser, "A change", row)
    follow(browser, "client.js", f"{row} dl")
    follow(browser, f"{fix[:7]} fix", row)
    assert browser.current_url.endswith(fix)
    browser.back()
    follow(browser, "raise, by Test", row)
    assert browser.current_url.endswith(bad)


def test_the_file_links_within_itself_and_to_the_forge(repo, browser, escaped):
    def links():
        repo.write({"../report.html": repo.text("escape", "report", "--format", "html").out})
        browser.get(f"file://{repo.path.parent}/report.html")
        return {each.get_dom_attribute("href") for each in browser.find_elements(By.TAG_NAME, "a")}

    within = links()
    assert {each.partition("-")[0] for each in within} == {"#record", "#rule", "#origin"}
    assert all(browser.find_elements(By.ID, each[1:]) for each in within)
    repo.git("remote", "add", "origin", "https://name:password@github.com/owner/shop.git")
    assert links() - within == {f"https://github.com/owner/shop/commit/{commit}" for commit in escaped}


def test_resolved_conflicts_flaky_checks_probes_and_pull_requests(repo, browser, visit, clone):
    flaky = '[checks.shaky]\nrun = "[ -e $HOME/once ] || ! touch $HOME/once"\n'
    repo.configure(f"{UNIT}{flaky}[merge]\nresolve = true\n[probe]\nlandings = true\n", {"list.py": "a = 1\n"})
    repo.git("push", "-q", "origin", "main")
    for name in ("one", "two"):
        repo.branch(name, {"list.py": f"a = 1\n{name} = True\n"})
    repo.land("one")
    repo.task("offered", {"new.txt": "x"})
    repo.land("two", "--push")
    repo.git("push", "-q", "-f", "origin", "main")
    assert repo.loop("propose", "offered").status == 0
    visit("/")
    shows(browser, "pushed", "#task-offered")
    assert {"flaky", "conflict resolved", "untested hunks"} <= set(texts(browser, "#landings .badge"))
    follow(browser, "two", "#landings")
    assert {"resolved", "untested hunks"} <= set(texts(browser, ".facts th"))
