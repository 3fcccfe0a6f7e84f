"""The real `gh`, against a stand-in. GitHub itself is not reached."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import plans
import pytest
import yaml
from github import TOKEN, GitHub
from ledgers import declare, missed_copy

PROPOSED = ("proposed", None, 0)
URL = "https://github.com/owner/shop.git"


@pytest.fixture
def github(repo, home, clone, needs):
    needs("gh")
    with tempfile.TemporaryDirectory() as folder, GitHub(f"{folder}/socket", repo.at("../origin.git")) as server:
        repo.git("config", "--global", f"url.{home.path}/origin.git.insteadOf", URL)
        repo.git("remote", "set-url", "origin", URL)
        home.write({"home/.config/gh/config.yml": f'version: "1"\nhttp_unix_socket: {folder}/socket\n'})
        repo.env |= {"GH_TOKEN": TOKEN, "GH_TELEMETRY": "0", "DO_NOT_TRACK": "1"}
        yield server
        server.shutdown()


def test_it_opens_updates_and_follows_a_pull_request(repo, github):
    task = repo.task("cart", {"cart.txt": "x"}, "--intent", "Add a cart " + "@all & " * 20_000)
    assert task.loop("propose").result["url"] == "https://github.com/owner/shop/pull/1"
    (pull,) = github.pulls
    pull["body"] += "\r\nFrom a person"
    task.commit({"cart.txt": "y"})
    assert task.loop("propose").verdict == PROPOSED
    assert (len(github.pulls), pull["body"].endswith("From a person"), len(pull["title"]) <= 256) == (1, True, True)
    assert repo.tasks()["cart"]["pull_request"]["state"] == "open"
    pull |= {"state": "closed", "merged_at": "2026-01-01T00:00:00Z"}
    assert repo.loop("gc").data["removed"] == ["cart"]
    assert repo.at(repo.loop("restore", "cart").data["path"]).read("cart.txt") == "y"  # main was never fetched


def test_trouble_is_exit_3_and_leaves_no_second_pull_request(repo, github, tmp_path):
    task = repo.task("cart", {"cart.txt": "x"})
    (tmp_path / "bin").mkdir()
    for program in ("git", "grep", "sh"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    for env in ({"GH_TOKEN": ""}, {"GH_TOKEN": "wrong"}, {"PATH": f"{tmp_path}/bin"}):
        assert task.loop("propose", **env).verdict == ("deferred", "forge-login", 3)
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 3000}
    for trouble, code in (
        ((403, {}, spent), "rate-limited"),
        ((502, "", {}), "forge-failed"),
        ((200, 1, {}), "forge-failed"),
    ):
        github.troubles = [(200, [], {}), (200, [], {}), trouble]  # as it is opened
        assert task.loop("propose").verdict == ("deferred", code, 3)
    github.troubles = [(429, {}, {"retry-after": 1})]
    assert task.loop("propose").verdict == PROPOSED
    assert len(github.pulls) == 1
    os.unlink(github.server_address)
    assert task.loop("propose").verdict == ("deferred", "forge-failed", 3)
    assert repo.tasks()["cart"]["pull_request"]["state"] == "open"


def test_it_waits_for_github_to_know_the_pushed_branch(repo, github):
    def refusal(field):
        errors = [{"resource": "PullRequest", "field": field, "code": "invalid", "message": None}, None]
        return 422, {"message": "Validation Failed", "errors": errors}, {}

    task = repo.task("cart", {"cart.txt": "x"})
    listings = [(200, [], {})] * 2
    github.troubles = [*listings, refusal("base")]  # no wait would help
    assert task.loop("propose").result["message"].endswith("Validation Failed; base invalid.")
    github.troubles = [*listings, refusal("head"), refusal("head")]
    assert task.loop("propose").verdict == PROPOSED
    assert len(github.pulls) == 1


def test_the_workflow_that_init_writes(repo, home, github, needs):
    needs("actionlint")
    assert repo.loop("init", "--workflow").status == 2
    assert repo.loop("init", "--no-hooks", "--workflow", "--source", "git+https://example.com/gitloop@abc").status == 0
    assert repo.sh("actionlint").out == ""
    workflow = yaml.safe_load(repo.read(".github/workflows/gitloop.yml"))
    assert "merge_group" in workflow[True]  # YAML reads `on` so
    bad, fix = missed_copy(repo)
    repo.git("push", "-q", "origin", "main")
    record = declare(fix, bad, "surface")
    fix.loop("escape", "learn")
    fix.commit({})
    assert fix.loop("propose").verdict == PROPOSED
    github.user = {"login": "github-actions[bot]", "type": "Bot"}
    github.comments = [{"id": n, "html_url": "", "body": "x", "user": None} for n in (1, 2, 3)]

    def run(job, base, head, at):
        runner = home.at(tempfile.mkdtemp(dir=home.path))
        runner.sh(f"git clone -q {URL} . && git checkout -q --detach {at} && git branch -qD main")
        runner.env = runner.env | {"BASE": base, "HEAD": head, "NUMBER": "1", "RUNNER_TEMP": str(home.path)}
        runner.env |= {"GITHUB_STEP_SUMMARY": f"{home.path}/summary"}
        steps = (step["run"] for step in workflow["jobs"][job]["steps"] if "name" in step)
        said = [runner.sh(f"set -e; {step}") for step in steps]
        assert "permissions" not in workflow["jobs"][job] or not Path(f"{runner.path}.loop").exists()  # it ran no check
        return "".join(each.out for each in said)

    base, head = repo.rev(), fix.rev("HEAD")
    said = run("review", base, head, head)
    assert ("covered by 1 receipt" in said, "1 caught" in said) == (True, True)
    assert record["id"] in home.read("summary")
    for _ in range(2):
        run("comment", base, head, base)
    assert [record["id"] in each["body"] for each in github.comments] == [False] * 3 + [True]

    base = repo.commit({"moved.txt": "x"})
    repo.sh("git merge -q --squash loop/fix && git commit -qm Squashed && git push -q origin main")
    assert "now has a receipt" in run("review", base, repo.rev(), repo.rev())
    run("receipts", base, repo.rev(), repo.rev())
    assert repo.loop("sync").status == repo.loop("verify", f"{base}..main").status == 0


@pytest.mark.parametrize("url", ["git@github-work:owner/shop.git", "ssh://git@work:2222/owner/shop.git"])
def test_an_ssh_alias_with_the_forges_address(repo, github, home, url):
    repo.git("config", "--global", "--add", f"url.{home.path}/origin.git.insteadOf", url)
    repo.git("remote", "set-url", "origin", url)
    repo.git("config", "loop.forgeUrl", "https://github.com")
    assert repo.task("cart", {"cart.txt": "x"}).loop("propose").result["url"].endswith("owner/shop/pull/1")


def test_a_pull_request_that_is_gone_hides_no_other(repo, github):
    for name in ("cart", "menu"):
        repo.task(name, {f"{name}.txt": "x"}).loop("propose")
    github.pulls[1]["state"] = "closed"
    github.troubles = [(404, {}, {})]
    assert [task["pull_request"]["state"] for task in repo.tasks().values()] == ["open", "closed"]


def test_a_renamed_branch_has_its_newest_pull_request(repo, github):
    task = repo.task("cart", {"cart.txt": "x"})
    task.loop("propose")
    github.pulls[0]["state"] = "closed"
    repo.tasks()
    task.git("branch", "-m", "zebra")
    assert task.loop("propose").result["url"].endswith("/pull/2")
    assert [each["pull_request"]["state"] for each in repo.tasks().values()] == ["open"]


def test_a_runs_pull_request_has_only_the_first_line_of_its_goal(repo, github):
    goal = "Add a cart\nThe password is swordfish"
    assert repo.loop("run", plans.plan(repo, plans.task("a"), goal=goal), "--propose").status == 0
    (pull,) = github.pulls
    assert (pull["title"], "swordfish" in pull["body"]) == ("Add a cart", False)
