"""Claude Code's hooks: their settings, and what they answer. tests/agents runs them in the real program."""

import json
import shlex

import pytest

SETTINGS = ".claude/settings.local.json"
OWN = b'\xef\xbb\xbf{\r\n\t"model": "x",\r\n\t"hooks": {"Stop": [{"hooks": [{"command": "say done"}]}]}\r\n}'


def hook(repo, event, folder, **fields):
    (*_, group) = json.loads(repo.read(SETTINGS))["hooks"][event]
    given = json.dumps({"cwd": str(folder.path), "session_id": "s"} | fields)
    return repo.sh(f"printf %s {shlex.quote(given)} | {group['hooks'][0]['command']}", check=False)


@pytest.mark.parametrize("before", [None, OWN], ids=["none", "own"])
def test_uninstalling_gives_the_settings_back_as_they_were(repo, before):
    repo.write({SETTINGS: before} if before else {})
    state = repo.state(), repo.read(".git/info/exclude")
    for _ in range(2):
        assert repo.loop("hooks", "install", "--claude").data["claude"] == ["WorktreeCreate", "WorktreeRemove", "Stop"]
    settings = json.loads(repo.read(SETTINGS))
    assert (len(settings["hooks"]["Stop"]), settings.get("model")) == ((2, "x") if before else (1, None))
    assert repo.git("status", "--porcelain") == ""
    repo.loop("hooks", "uninstall", "--claude")
    assert (repo.state(), repo.read(".git/info/exclude")) == state


def test_later_edits_other_hooks_and_unreadable_settings_are_respected(repo):
    repo.write({".claude/settings.json": '{"hooks": {"WorktreeCreate": [{"hooks": [{"command": "mine"}]}]}}'})
    assert repo.loop("hooks", "install", "--claude").data["claude"] == ["Stop"]
    repo.write({SETTINGS: json.dumps(json.loads(repo.read(SETTINGS)) | {"model": "y"})})
    repo.loop("hooks", "uninstall")
    assert json.loads(repo.read(SETTINGS)) == {"model": "y"}
    for text in ("{", "[]", '{"hooks": {"Stop": 1}}'):
        repo.write({SETTINGS: text})
        assert repo.loop("hooks", "install", "--claude").status == 2
        assert repo.read(SETTINGS) == text


@pytest.mark.slow
def test_the_stop_hook_cannot_keep_an_agent_for_ever(repo):
    repo.loop("hooks", "install", "--claude")
    task = repo.at(hook(repo, "WorktreeCreate", repo, name="fix/cart").out.strip())
    assert hook(repo, "Stop", task).out == hook(repo, "Stop", repo).out == ""  # nothing to land
    answers = []
    for attempt in range(5):
        task.commit({"a.txt": f"BROKEN {attempt}"})
        answers.append(json.loads(hook(repo, "Stop", task, stop_hook_active=bool(attempt)).out))
    assert [each.get("decision") for each in answers] == ["block"] * 3 + [None] * 2
    assert "a.txt:1:BROKEN 0" in answers[0]["reason"]
    assert hook(repo, "Stop", task).out == ""  # it has heard this one
    assert hook(repo, "Stop", repo.at("..")).status == 1  # 2 would keep it going
    assert hook(repo, "WorktreeRemove", task, worktree_path=str(task.path)).status == 0
    assert repo.at(repo.loop("restore", "fix-cart").data["path"]).read("a.txt") == "BROKEN 4"


@pytest.mark.slow
def test_the_hooks_share_and_remove_only_what_they_made_under_that_very_name(repo):
    repo.loop("hooks", "install", "--claude")
    own = repo.start("cart")
    long = "feature/add-rate-limiting-to-the-public-api-part-"
    paths = [hook(repo, "WorktreeCreate", repo, name=name).out for name in (f"{long}1", f"{long}2", "cart", "cart")]
    assert len({f"{own.path}\n", *paths}) == 4
    hook(repo, "WorktreeRemove", repo, worktree_path=str(own.path))
    assert own.has("app.txt")
