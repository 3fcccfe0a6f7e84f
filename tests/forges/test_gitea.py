"""Two clones and a protected main, on a real Gitea."""

from types import SimpleNamespace

import plans
import pytest
from gitea import PASSWORD, Gitea
from harness import CONFIG
from ledgers import WITH_PYTEST, declare

PROJECT = "owner/shop"
PROPOSED = ("proposed", None, 0)
ALIVE = "@owner #1 [x](http://example.com) <b>bold</b> www.example.com :tada: ![x](y)"
SHOP = "def fee(total):\n    return 0 if total {} 50 else 5\n"
TESTS = "from shop import fee\n\n\ndef test_fee():\n    assert fee(10) == 5\n"


@pytest.fixture
def team(repo, home, needs):
    needs("gitea")
    gitea = Gitea(home)
    tokens = {name: gitea.add_user(name) for name in ("owner", "second")}
    gitea.ask("owner", "POST", "user/repos", name="shop")
    gitea.ask("owner", "PUT", f"repos/{PROJECT}/collaborators/second", permission="write")

    def clone(name, user):
        home.git("clone", "-q", f"{gitea.url}/{PROJECT}.git", name)
        made = home.at(name)
        made.git("config", "credential.helper", f"!f() {{ echo username={user}; echo password={PASSWORD}; }}; f")
        made.git("config", "loop.remote", "origin")
        return made

    repo.write({CONFIG: WITH_PYTEST, "shop.py": SHOP.format(">="), "test_shop.py": TESTS})
    repo.sh("git add -A && git commit -q --amend --no-edit")
    repo.git("push", "-q", f"{gitea.url}/{PROJECT}.git".replace("//", f"//owner:{PASSWORD}@"), "main")
    gitea.ask("owner", "POST", f"repos/{PROJECT}/branch_protections", rule_name="main", enable_push=False)
    first, second = clone("first", "owner"), clone("second", "second")
    # The second has only git's own login.
    first.env = first.env | {"GITEA_TOKEN": tokens["owner"], "GITEA_INSTANCE_URL": gitea.url}

    def ask(method, path, **body):
        return gitea.ask("owner", method, f"repos/{PROJECT}/{path}", **body)

    return SimpleNamespace(gitea=gitea, first=first, second=second, clone=clone, ask=ask, token=tokens["owner"])


def proposed(task):
    ran = task.loop("propose")
    assert ran.verdict == PROPOSED
    return int(ran.result["url"].rpartition("/")[2])


def test_three_rounds_with_a_merge_a_squash_and_a_rebase(team, browser, tmp_path):
    first, second = team.first, team.second

    def merge(number, how):
        team.gitea.merge("owner", PROJECT, number, how)
        for each in (first, second):
            each.git("fetch", "-q")

    # A merge, and beside it a squash onto a main that has moved.
    notes = first.task("notes", {"notes.txt": "x"})
    assert first.land("notes", "--push").json["next"] == ["git loop propose notes --target main"]
    numbers = proposed(notes), proposed(second.task("limit", {"shop.py": SHOP.format(">")}))
    merge(numbers[0], "merge")
    merge(numbers[1], "squash")
    bug = first.rev("origin/main")
    assert [each.loop("gc").data["removed"] for each in (first, second)] == [["notes"], ["limit"]]
    second.loop("sync")
    assert second.loop("verify").data["unchecked"] == [bug]
    assert second.loop("verify", "--check").status == second.loop("sync").status == first.loop("sync").status == 0

    # The fix of that squash's bug, which is rebased.
    fix = first.start("fix", "--fix", "--intent", f"Deliver free at fifty {ALIVE}")
    fix.write({"shop.py": SHOP.format(">="), "test_shop.py": f"{TESTS}    assert fee(50) == 0\n"})
    declare(fix, bug, "verify", "--promote", "unit", "--lesson", ALIVE)
    fix.commit({}, "Deliver free at fifty")
    number = proposed(fix)
    quoting = {"body": "<!-- gitloop: ledger --> someone else's"}
    for _ in range(3):  # more than a page
        team.gitea.ask("second", "POST", f"repos/{PROJECT}/issues/{number}/comments", **quoting)
    assert fix.loop("escape", "report", "origin/main..HEAD", "--comment").data["comment"]["action"] == "posted"
    team.ask("PATCH", f"pulls/{number}", body=f"Before.\r\n{team.ask('GET', f'pulls/{number}')['body']}\r\nAfter.")
    declare(fix, bug, "verify", "--promote", "unit", "--lesson", f"Test the limit itself {ALIVE}")
    fix.commit({"check.sh": None, CONFIG: f"{WITH_PYTEST}timeout = 60\n"}, "Say what to learn")
    assert proposed(fix) == number
    commenting = ("escape", "report", "origin/main..HEAD", "--comment", "--from-receipts")
    assert fix.loop(*commenting).data["comment"]["action"] == "updated"
    assert len(team.ask("GET", f"issues/{number}/comments")) == 4

    browser.set_window_size(1280, 2200)
    browser.get(f"{team.gitea.url}/{PROJECT}/pulls/{number}")
    browser.save_screenshot(tmp_path / "pull-request.png")
    description, *_, comment = browser.find_elements("css selector", ".comment .render-content")
    assert description.text.startswith("Before.\nHeld for the reviewer")
    assert description.text.endswith("After.")
    for said in ("Test the limit itself", "landed as: limit", "tested", "holds", "<b>bold</b>"):
        assert said in comment.text
    for part in (description, comment):
        alive = part.find_elements("css selector", "a:not(.anchor):not([href*='/commit/']), b, img, .emoji")
        assert [each.get_attribute("outerHTML") for each in alive] == []
    merge(number, "rebase")

    # A third round, which has to leave the fix alone.
    second.loop("sync")
    undo = second.task("undo", {"shop.py": SHOP.format(">")})
    assert undo.loop("propose").result["code"] == "check-failed"
    more = second.task("more", {"shop.py": f"{SHOP.format('>=')}TAX = 1\n"})
    number = proposed(more)
    assert "Past escapes in these files" in team.ask("GET", f"pulls/{number}")["body"]
    merge(number, "squash")

    third = team.clone("third", "second")
    assert third.loop("sync").status == third.loop("verify").status == 0
    assert [each["name"] for each in third.loop("log").data["receipts"]] == ["more", "fix", "limit", "notes"]
    (entry,) = third.loop("escape", "report").data["records"]
    assert (entry["proof"]["state"], entry["origin_tested"], entry["record"]["link"]["state"]) == (
        "proven",
        True,
        "gated",
    )
    assert third.loop("escape", "replay").data["escapes"][0]["result"] == "caught"
    assert team.token not in first.sh("git cat-file --batch-all-objects --batch; cat .git/gitloop/logs/*").out


def test_paging_closing_a_refused_login_and_a_forge_that_is_down(team):
    first = team.first
    tasks = [first.task(name, {f"{name}.txt": "x"}) for name in "abc"]
    assert [proposed(each) for each in (*tasks, tasks[0])] == [1, 2, 3, 1]
    assert tasks[0].loop("escape", "report", "origin/main..HEAD", "--comment").data["comment"]["action"] == "none"
    team.ask("PATCH", "pulls/2", state="closed")
    assert [row["pull_request"]["state"] for row in first.tasks().values()] == ["open", "closed", "open"]
    assert tasks[0].loop("propose", GITEA_TOKEN="wrong").verdict == ("deferred", "forge-login", 3)

    run = first.loop("run", plans.plan(first, plans.task("r"), goal="One run"), "--propose")
    assert first.loop("resume", run.data["run"]).result["url"] == run.result["url"]
    assert team.ask("GET", "pulls/4")["title"] == "One run"

    team.gitea.stop()
    assert tasks[0].loop("propose").status == 3
    assert [row["pull_request"]["state"] for row in first.tasks().values()] == ["open", "closed", "open"]


def test_it_waits_for_gitea_to_take_in_a_first_push(team):
    """Until it has, Gitea calls the project empty and answers 404 about its pull requests."""
    first = team.first
    team.gitea.ask("owner", "POST", "user/repos", name="new")
    # Main arrives behind Gitea's back, so that it goes on calling the project empty until the push below.
    team.gitea.folder.at("data/gitea-repositories/owner/new.git").git("fetch", "-q", str(first.path), "main:main")
    first.git("remote", "set-url", "origin", f"{team.gitea.url}/owner/new.git")
    task = first.task("cart", {"cart.txt": "x"})

    gave_up = task.loop("propose")
    assert gave_up.verdict == ("deferred", "forge-failed", 3)
    assert "404" in gave_up.result["message"]

    proposing = task.spawn("propose")
    assert any("to take in a recent push" in line for line in proposing.stderr)
    first.git("push", "-q", "origin", "main:other")
    proposing.communicate()
    assert proposing.returncode == 0
    assert [each["head"]["ref"] for each in team.gitea.ask("owner", "GET", "repos/owner/new/pulls")] == ["loop/cart"]


def test_it_does_not_wait_for_a_project_that_takes_no_pull_requests(team):
    task = team.first.task("cart", {"cart.txt": "x"})
    team.gitea.ask("owner", "PATCH", f"repos/{PROJECT}", has_pull_requests=False)
    ran = task.loop("propose")
    assert ran.verdict == ("deferred", "forge-failed", 3)
    assert "has pull requests switched off" in ran.result["message"]
    assert "waiting" not in ran.err
