"""The page, in a real browser."""

import plans
import pytest
from browsing import as_phone, in_scheme, press, press_by_tab, text
from harness import CHECK, UNIT, wait_for
from plans import hold, release, task
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from serving import Server

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=document.title=1><script>document.title=1</script>"


def until(browser, **states):
    wait_for(lambda: all(text(browser, f".is-{state}[data-task={name}]") for name, state in states.items()))


def test_watch_a_run_approve_a_held_change_and_pause_and_resume(repo, browser, visit):
    server = visit.server
    assert server.token not in browser.current_url + browser.page_source
    tasks = [
        task("first", f"echo '{MARKUP}'; {hold()}", prompt=MARKUP),
        task("held", f"echo '# {MARKUP}' >> check.sh", needs=["first"]),
        task("last", needs=["held"]),
    ]
    browser.find_element(By.CSS_SELECTOR, "#start-plan input").send_keys(
        plans.plan(repo, *tasks, goal=MARKUP), Keys.ENTER
    )
    until(browser, first="running", held="pending")
    wait_for(lambda: MARKUP in text(browser, ".latest"))

    press_by_tab(browser, "Pause")
    wait_for(lambda: text(browser, "h2 .is-paused"))
    typing = browser.find_element(By.CSS_SELECTOR, "#start-plan input")
    typing.send_keys("half a th")
    release(repo)
    until(browser, first="done", held="pending")
    assert browser.switch_to.active_element == typing
    assert typing.get_property("value") == "half a th"
    assert plans.ran(repo) == ["first"]

    press(browser, "Resume")
    until(browser, held="waiting")
    assert text(browser, "#approvals .add") == f"+# {MARKUP}"
    assert browser.title.startswith("(1) shop")
    assert repo.read("check.sh") == CHECK
    press_by_tab(browser, "Approve")
    until(browser, held="done", last="done")
    assert not text(browser, "#approvals")
    assert MARKUP in repo.read("check.sh")

    pages = [
        link.get_property("href") for link in browser.find_elements(By.CSS_SELECTOR, "nav a, #landings li a, th a")
    ]
    as_phone(browser)
    seen = ""
    for page in dict.fromkeys(pages):
        browser.get(page)
        seen += text(browser)
        assert browser.title.endswith("gitloop")
        assert not browser.find_elements(By.CSS_SELECTOR, "main :is(img, script)")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360, page
        loaded = browser.execute_script("return performance.getEntriesByType('resource').map(each => each.name)")
        assert loaded
        assert all(each.startswith(f"http://127.0.0.1:{server.port}/") for each in loaded)
    assert f"Land {repo.receipts()[0]['run']['id']}-first: {MARKUP}" in seen
    assert "protected-path by Test" in seen
    assert [each for each in browser.get_log("browser") if each["level"] == "SEVERE"] == []

    colours = set()
    for scheme in ("light", "dark"):
        in_scheme(browser, scheme)
        colours.add(browser.find_element(By.TAG_NAME, "body").value_of_css_property("background-color"))
    assert len(colours) == 2
    server.process.kill()
    wait_for(lambda: "not connected" in text(browser, "#pulse"))


def test_a_double_click_approves_one_change(repo, browser):
    repo.configure('protect = ["ci/"]\n' + UNIT)
    for name in "ab":
        repo.branch(name, {f"ci/{name}": "x"})
    repo.land("a", "b")
    browser.get(Server.start(repo).url)
    # The second click comes the moment that the next card has taken the place of the first.
    browser.execute_async_script("""
        const done = arguments[0], click = () => document.querySelector(".ask button").click();
        const approvals = document.getElementById("approvals");
        new MutationObserver(() => approvals.querySelectorAll(".ask").length === 1 && done(click()))
            .observe(approvals, {childList: true});
        click();""")
    wait_for(lambda: repo.has("ci/a") and not repo.refs("refs/gitloop/queue"))
    wait_for(lambda: not browser.find_elements(By.CSS_SELECTOR, "[aria-busy]"))
    assert text(browser, ".ask h3 a") == "b"
    assert not repo.has("ci/b")
