"""A control acts on what its user saw, and what needs a person comes first."""

import signal

import plans
import pytest
from browsing import as_phone, follow, page_size, press, shows, text, texts
from harness import CHECK, SMOKE, UNIT, wait_for
from plans import hold, plan, task
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from serving import Server

pytestmark = pytest.mark.slow
FAILS_AT_FIRST = '[ -e "$HOME/mended" ] || { seq 300; echo the end; exit 1; }'


def test_rework_from_a_second_tab(repo, browser, visit):
    run = repo.loop("run", plan(repo, task("a", FAILS_AT_FIRST), repairs=0)).data["run"]
    repo.write({"../home/mended": ""})
    visit(f"/runs/{run}/a")
    at_the_end = """const log = document.querySelector('#log- .log'), box = log.getBoundingClientRect();
        const end = log.firstChild.getBoundingClientRect().bottom;
        return log.scrollHeight > box.height && Math.abs(end - box.bottom) < 2"""
    assert browser.execute_script(at_the_end)
    second = browser.current_window_handle
    browser.find_element(By.NAME, "note").send_keys("From the second tab")

    browser.switch_to.new_window("tab")
    visit(f"/runs/{run}/a")
    browser.find_element(By.NAME, "note").send_keys("From the first tab")
    press(browser, "Rework")
    shows(browser, "first resume the run", "#notice")
    shows(browser, "From the first tab", "#notes")
    press(browser, "Resume")
    shows(browser, "done", "h1")

    browser.switch_to.window(second)
    shows(browser, "done", "h1")
    press(browser, "Rework")
    assert "reopens work that has landed" in browser.switch_to.alert.text
    browser.switch_to.alert.accept()
    shows(browser, "has changed since you looked", "#notice")
    press(browser, "Rework")
    browser.switch_to.alert.dismiss()
    assert not repo.loop("status").data["runs"]
    assert len(repo.receipts()) == 1
    press(browser, "Rework")
    browser.switch_to.alert.accept()
    shows(browser, "Reopened", "#notice")


def test_every_control_of_a_run_refuses_a_stale_stamp(repo):
    server = Server.start(repo)
    run = repo.loop("run", plan(repo, task("a", "seq 100000 120000; exit 1"), repairs=0)).data["run"]
    end_of_log = server.get(f"/runs/{run}/a").out.partition('id="log-"')[2].partition("<pre>")[2]
    assert 110_000 < int(end_of_log.partition("\n")[0]) < 111_000  # it begins with a whole line
    before = repo.rev(f"refs/gitloop/runs/{run}")
    bodies = {"rework": {"task": "a"}, "approval": {"mode": "never"}, "replan": {"plan": plan(repo, task("b"))}}
    for route in ("pause", "resume", "halt", *bodies):
        refused = server.post(route, run=run, seen="stale", **bodies.get(route, {}))
        assert (refused.status, "has changed" in refused.json["error"]["message"]) == (409, True)
    assert repo.rev(f"refs/gitloop/runs/{run}") == before


def test_a_double_click_on_pause_and_approval_on_the_runs_page(repo, browser, visit):
    tasks = [task("slow", hold()), task("held", "echo '# x' >> check.sh")]
    run = visit.server.post("run", plan={"task": tasks}).data["run"]
    plans.until(repo, slow="running", held="waiting")
    visit(f"/runs/{run}")
    button = browser.find_element(By.XPATH, "//button[.='Pause']")
    # The second click comes the moment that the button has become Resume.
    browser.execute_script(
        "const [button] = arguments; new MutationObserver(() => button.click())"
        ".observe(button, {characterData: true, subtree: true})",
        button,
    )
    ActionChains(browser, duration=0).double_click(button).perform()
    wait_for(lambda: browser.find_elements(By.XPATH, "//form[not(@aria-busy)]/button[.='Resume']"))
    assert plans.current(repo)["state"] == "paused"
    browser.refresh()
    press(browser, "Approve")
    shows(browser, "It lands once its checks have passed", "#notice")
    press(browser, "Resume")
    plans.release(repo)
    shows(browser, "done", ".run h2")


def test_approving_ends_on_the_landing_and_declining_keeps_its_note(repo, browser, visit):
    repo.configure(f'{UNIT}[protect_keys]\n"package.json" = ["scripts.test"]\n', {"package.json": "{}"})
    repo.task("yes", {"package.json": '{"scripts": {"test": "true"}, "version": "2"}'})
    repo.task("no", {"check.sh": CHECK + "# no\n"})
    repo.land("yes", "no")
    visit("/changes/no")
    browser.find_element(By.NAME, "note").send_keys("Leave <b>that</b> alone")
    press(browser, "Decline")
    shows(browser, "Leave <b>that</b> alone", "#verdict")
    visit("/changes/yes")
    assert text(browser, ".ask .path").startswith("package.json: scripts")
    assert "version" not in text(browser, ".ask .file")
    press(browser, "Approve")
    shows(browser, "in the dashboard", "#receipt")
    assert browser.current_url.endswith(f"/landings/{repo.rev()}")


def test_a_server_that_hangs_and_a_page_without_the_token(repo, browser, visit):
    browser.execute_script("window.usual = AbortSignal.timeout.bind(AbortSignal)")
    browser.execute_script("AbortSignal.timeout = (ms) => usual(ms / 20)")
    visit.server.process.send_signal(signal.SIGSTOP)
    shows(browser, "doesn't answer", "#pulse")
    browser.execute_script("AbortSignal.timeout = usual")
    visit.server.process.send_signal(signal.SIGCONT)
    shows(browser, "live", "#pulse")
    browser.delete_all_cookies()
    visit("/landings")
    assert "run this in the repository: git loop serve" in text(browser, "body")


def test_what_has_gone_wrong_is_at_the_top_of_a_phone(repo, browser, visit):
    for number in range(2):
        repo.loop("run", plan(repo, task(f"old{number}", "exit 1"), repairs=0))
    waiting = [task(f"t{number}", needs=["z"]) for number in range(39)]
    repo.loop("run", plan(repo, *waiting, task("z", "exit 1"), repairs=0))
    repo.task("rejected", {"a.txt": "BROKEN"})
    repo.land("rejected")
    repo.git("worktree", "add", "-b", "theirs", "../theirs")
    repo.git("worktree", "add", "-b", "feat/login", "../login")
    repo.loop("adopt", "feat/login")
    as_phone(browser)
    visit("/")
    assert browser.title.startswith("(4) ")
    assert sorted(texts(browser, "#problems a")) == ["old0", "old1", "rejected", "z"]
    assert browser.find_element(By.ID, "problems").location["y"] < 200
    assert text(browser, ".workers tbody th") == "z"
    assert len(texts(browser, ".run, #other-runs li")) == len(repo.loop("status").data["runs"]) == 3
    shows(browser, "theirs", "#worktrees")
    shows(browser, "feat/login", "#tasks")
    assert page_size(browser)[0] <= 360


def test_the_page_agrees_with_status_after_a_rollback(repo, browser, visit):
    run = repo.loop("run", plan(repo, task("a"), task("b", "exit 1", needs=["a"]), repairs=0)).data["run"]
    visit(f"/runs/{run}")
    repo.loop("rollback")
    shows(browser, "blocked", f"#row-{run}-a")
    assert plans.states(plans.current(repo))["a"] == "blocked"
    follow(browser, "a", f"#row-{run}-a")
    shows(browser, "The work is kept", "#fate")


def test_a_landing_that_failed_after_its_merge_and_stayed(repo, browser, visit):
    repo.configure(UNIT + SMOKE, {"red.txt": "LATE"})
    repo.branch("stays", {"a.txt": "x"})
    repo.land("stays")
    visit("/landings")
    assert [" ".join(each.split()) for each in texts(browser, "#landings .badge")] == [
        "post-merge check failed",
        "no receipt",
        "no receipt",
    ]
    follow(browser, "Configure")
    shows(browser, "without passing the gate", "#ungated")
    assert "+LATE" in text(browser, "#diff")
    visit("/")
    follow(browser, "stays", "#problems")
    assert "is still on main" in text(browser, "#fate")
    assert "red.txt:1:LATE" in text(browser, "#fate")
    assert "still on the target" in repo.text("show", "stays").out


def test_the_estimate_moves_while_a_task_is_late(repo):
    repo.spawn("run", plan(repo, task("a"), task("b", hold(), needs=["a"])))
    plans.holding(repo, "b")
    pace = plans.entry(plans.current(repo), "a")["seconds"]
    wait_for(lambda: plans.entry(plans.current(repo), "b")["seconds"] > pace + 1)
    assert plans.current(repo)["eta_seconds"] >= 0.9
    plans.release(repo)
    wait_for(lambda: not repo.loop("status").data["runs"])


def freeze(browser):
    """As in a tab that is asleep: it sends its forms, and draws no newer page."""
    browser.execute_script("window.awake = show; show = () => {}")


def thaw(browser):
    browser.execute_script("show = window.awake")


def protect_docs(repo):
    repo.configure(f'protect = ["docs/"]\n{UNIT}')


def test_a_stale_answer_does_not_cover_a_hold_that_came_later(repo, browser, visit):
    repo.task("cart", {"check.sh": f"{CHECK}# x\n", "docs/a.md": "x"})
    repo.land("cart")
    visit("/changes/cart")
    freeze(browser)
    protect_docs(repo)
    tip = repo.rev()
    assert "docs/a.md" in repo.land("cart").result["files"]
    for button in ("Approve", "Decline"):
        browser.execute_script("tell('')")
        press(browser, button)
        wait_for(lambda: text(browser, "#notice"))
        assert "has changed since you looked" in text(browser, "#notice")
    assert (repo.rev(), len(repo.loop("status").data["held"])) == (tip, 1)
    thaw(browser)
    shows(browser, "docs/a.md", ".ask p")
    repo.land("cart")  # the same holds again
    press(browser, "Approve")
    shows(browser, "in the dashboard", "#receipt")


def test_a_stale_approval_in_a_run_does_not_cover_a_hold_that_came_later(repo, browser, visit):
    held = task("a", "echo '# x' >> check.sh; mkdir docs; echo x > docs/a.md")
    run = visit.server.post("run", plan={"task": [held]}).data["run"]
    plans.until(repo, a="waiting")
    visit(f"/runs/{run}/a")
    freeze(browser)
    protect_docs(repo)
    wait_for(lambda: "docs/a.md" in plans.entry(plans.until(repo, a="waiting"), "a")["reason"])
    press(browser, "Approve")
    wait_for(lambda: text(browser, "#notice"))
    repo.loop("halt")
    assert "has changed since you looked" in text(browser, "#notice")
    assert not repo.has("docs")


def test_a_stale_change_of_mode_releases_no_task_that_began_to_wait_later(repo, browser, visit):
    run = visit.server.post("run", plan={"approval": "always", "task": [task("a", hold())]}).data["run"]
    plans.holding(repo, "a")
    visit(f"/runs/{run}")
    freeze(browser)
    plans.release(repo)
    plans.until(repo, a="waiting")
    browser.find_element(By.CSS_SELECTOR, f"#steer-{run} summary").click()
    press(browser, "held tasks")
    wait_for(lambda: text(browser, "#notice"))
    said = text(browser, "#notice")
    press(browser, "Halt")  # which the progress of a task never holds up
    shows(browser, "Halted", "#notice")
    assert "has changed since you looked" in said
    assert not repo.has("a.txt")


def test_a_button_stays_stale_while_selected_text_does(repo, browser, visit):
    repo.task("cart", {"check.sh": f"{CHECK}# x\n", "docs/a.md": "x"})
    repo.land("cart")
    visit("/changes/cart")
    browser.execute_script("getSelection().selectAllChildren(document.querySelector('.ask p'))")
    protect_docs(repo)
    repo.land("cart")
    shows(browser, "docs/a.md", ".ask > .file ~ .file")
    assert "docs/a.md" not in text(browser, ".ask p")
    browser.execute_script("send(document.querySelector('.ask form'))")
    wait_for(lambda: text(browser, "#notice"))
    assert "has changed since you looked" in text(browser, "#notice")


def test_the_landing_that_an_approval_starts_takes_no_later_commit(repo):
    shown = repo.branch("cart", {"cart.txt": "x"})
    repo.git("branch", "-f", "cart", repo.branch("later", {"more.txt": "x"}, "cart"))
    assert repo.land("cart", f"--head={shown}").code == "not-applicable"
    assert repo.land("cart", f"--head={repo.rev('cart')}").status == 0
