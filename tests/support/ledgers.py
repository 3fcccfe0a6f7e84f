"""Write records and rules, and stage the escapes that they are about."""

import json
from pathlib import Path

from gitloop.git.repo import Repo
from gitloop.receipts.record import Receipt

ESCAPES, RULES = ".gitloop/escapes", ".gitloop/rules"
HOSTILE = "<script>document.title='x'</script><img src=x> | `a` [b](c) @all #1 \x1b[2J **é**\n# h"
WHY = "the reason, at some length"


def record(name, **keys):
    return json.dumps({"v": 1, "id": name, "at": "2026-01-01T00:00:00Z", "origin": "external", "reason": WHY} | keys)


def rule(name, trigger=None, expand=None, **keys):
    return json.dumps({"v": 1, "id": name, "trigger": trigger or {}, "expand": expand or {}} | keys)


def receipt_on(commit, **fields):
    place = {"commit": commit, "tree": commit, "base": commit, "head": commit}
    return Receipt(**{"kind": "landing", "name": "cart", "target": "main"} | place | fields)


def opened(folder):
    """For calling gitloop's code directly. It sees later commits too."""
    return Repo(folder.path / ".git", folder.path / ".git", folder.path)


def escape(name, of, label="verify", **keys):
    """A file of the ledger, as someone may have written it by hand."""
    return {f"{ESCAPES}/{name}.json": record(name, origin="escape", of=of, label=label, **keys)}


def landed(repo, name, files):
    """The result of landing a plain branch."""
    repo.branch(name, files)
    ran = repo.land(name)
    assert ran.result["outcome"] == "landed", ran.out
    return ran.result


def declare(task, of, label, *options):
    ran = task.loop("escape", "declare", "--of", of, "--label", label, *options)
    assert ran.status == 0, ran.out
    return ran.data["record"]


def raise_one_copy(repo):
    repo.commit({"server.py": "MAX_ITEMS = 10\nPORT = 1\n", "client.js": "const maxItems = 10;\nlet width = 1;\n"})
    return landed(repo, "raise", {"server.py": "MAX_ITEMS = 20\nPORT = 1\n"})["commit"]


def mend_the_other_copy(repo):
    return repo.task("fix", {"client.js": "const maxItems = 20;\nlet width = 1;\n"}, "--fix")


def missed_copy(repo):
    """A landing changes one of two copies of a value. Gives its commit, and a task that has mended the other."""
    return raise_one_copy(repo), mend_the_other_copy(repo)


def history(repo, contents):
    """Many commits on main, quickly. Each is a path and its new text."""
    commits = "".join(
        f"commit refs/heads/main\ncommitter Test <test@example.com> 1800000000 +0000\ndata 4\nmore\n"
        f"{'' if number else f'from {repo.rev()}' + chr(10)}M 644 inline {path}\ndata {len(text)}\n{text}\n"
        for number, (path, text) in enumerate(contents)
    )
    repo.write({"../import": commits.encode()})
    repo.sh("git fast-import --quiet < ../import && git reset -q --hard")


def noted(repo, commit):
    return [json.loads(line) for line in repo.git("notes", "--ref=gitloop/escapes", "show", commit).splitlines()]


def _with_report(run, rerun):
    return f"""[checks.unit]
run = "{run}"
rerun = '{rerun} "$@"'
junit = "junit.xml"
tests = ["test_*.py"]
retries = 0
"""


PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q -p no:cacheprovider --junitxml=junit.xml"
WITH_PYTEST = _with_report(PYTEST, f"{PYTEST} --continue-on-collection-errors")
QUICK = f"python -BIS {Path(__file__).with_name('quick_runner.py')}"
WITH_QUICK_RUNNER = _with_report(QUICK, QUICK)
