"""What other tools are given: a workflow, hooks, completion, schemas and a man page."""

import json
import shlex
import tomllib
from pathlib import Path

import generated
import jsonschema
import plans
import pytest
from generated import ROOT
from harness import CONFIG, LINES, UNIT
from ledgers import ESCAPES, RULES, declare, missed_copy

GIT_COMPLETION = Path("/usr/share/bash-completion/completions/git")


def test_the_generated_files_are_up_to_date():
    assert [name for name, text in generated.every().items() if (ROOT / name).read_text() != text] == [], (
        "scripts/generate"
    )


def test_real_files_fit_the_schemas(repo):
    bad, fix = missed_copy(repo)
    declare(fix, bad, "surface")
    fix.loop("escape", "learn")
    fix.commit({})
    assert repo.land("fix").status == 0
    files = {
        "config": [tomllib.loads(text) for text in (UNIT, (ROOT / CONFIG).read_text())],
        "plan": [{"approval": "always", "task": [plans.task("a", budget={"time": "1m"})]}],
        "receipt": repo.receipts(),
        "escape": [json.loads(path.read_text()) for path in (repo.path / ESCAPES).iterdir()],
        "rule": [json.loads(path.read_text()) for path in (repo.path / RULES).iterdir()],
    }
    for name, documents in files.items():
        schema = repo.loop("schema", name).data["schema"]
        jsonschema.Draft202012Validator.check_schema(schema)
        fits = jsonschema.Draft202012Validator(schema).is_valid
        assert documents
        assert all(map(fits, documents))
        assert not fits(documents[0] | {"v": "one"})


@pytest.mark.slow
def test_the_hooks_work_under_the_pre_commit_framework(repo, home):
    home.git("init", "-q", "hooks")
    rev = home.at("hooks").commit({".pre-commit-hooks.yaml": (ROOT / ".pre-commit-hooks.yaml").read_bytes()})
    hooks = [{"id": f"gitloop-{name}"} for name in ("pre-commit", "post-merge", "post-commit")]
    config = json.dumps({"repos": [{"repo": f"{home.path}/hooks", "rev": rev, "hooks": hooks}]})
    before = repo.configure(UNIT + 'stage = "commit"\n', {".pre-commit-config.yaml": config})
    repo.branch("bad", {"bad.txt": "BROKEN"})
    repo.branch("good", {"good.txt": "fine"})
    repo.sh("pre-commit install -t pre-commit -t post-merge")
    assert "pre-commit install -t post-commit" in repo.loop("doctor").json["next"]
    repo.sh("pre-commit install -t post-commit")
    doctor = repo.loop("doctor")
    assert "pre-commit install -t post-rewrite" in doctor.json["next"]
    assert "run by pre-commit" in [each["message"] for each in doctor.data["findings"]]
    repo.write({"app.txt": "BROKEN"})
    assert 'check "unit" failed' in repo.git("commit", "-am", "Bad", check=False).err
    assert repo.rev() == before
    repo.write({"app.txt": LINES + "my edit\n"})
    repo.git("merge", "--no-ff", "--no-edit", "bad")
    assert repo.rev() == before
    assert not repo.has("bad.txt")
    assert repo.read("app.txt").endswith("my edit\n")
    repo.git("merge", "good")
    assert [each["name"] for each in repo.receipts()] == ["good"]
    repo.git("commit", "-am", "Fine")


def test_completion_covers_task_names(repo):
    def offered(*words):
        return repo.text("completion", "--for", *words).out.split()

    for name in ("cart", "cash", "menu"):
        repo.start(name)
    repo.loop("drop", "menu")
    repo.git("remote", "add", "fork", "../fork")
    assert (offered("approve", ""), offered("sync", "")) == (["cart", "cash", "main"], ["fork"])
    repo.loop("run", plans.plan(repo, {"id": "schema", "run": "false"}))
    assert offered("land", "--json", "ca") == offered("drop", "ca") == offered("check", "ca") == ["cart", "cash"]
    assert (offered("restore", ""), offered("rework", ""), offered("escape", "le")) == (["menu"], ["schema"], ["learn"])
    assert offered("approve", "s") == ["schema"]
    assert offered("land", "--pu") == ["--push"]
    assert offered("run", "") == offered("nonsense", "x") == []
    assert repo.at("..").text("completion", "--for", "land", "").out == ""
    if not GIT_COMPLETION.exists():
        pytest.skip("git's completion for bash is not installed")
    repo.git("branch", "ca$(id)")
    repo.loop("init")
    repo.write({"../completion": repo.loop("completion", "bash").data["script"].encode()})
    for line in ("git loop land ca", "git -C . loop land ca", "git land ca", "gitloop land ca"):
        script = f"""
            . {GIT_COMPLETION}; . ../completion; COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}
            {"__git_wrap__git_main" if line.startswith("git ") else "__gitloop"}; echo ${{COMPREPLY[@]}}"""
        assert repo.sh(f"bash -c {shlex.quote(script)}").out.split() == ["cart", "cash", r"ca\$\(id\)"]
