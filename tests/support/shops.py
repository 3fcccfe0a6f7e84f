"""A shop whose history brings a bug in, for tests of the fixes that gitloop recognises."""

import json
from types import SimpleNamespace

from ledgers import ESCAPES, WITH_QUICK_RUNNER

SHOP = "def fee(total):\n    return 0 if total {} else 5\n\n\ndef tax(total):\n    return total // 10\n"
RIGHT = SHOP.format(">= 50")
BUGGY = SHOP.format("> 50")
TESTS = "import shop\n\n\ndef test_fee():\n    assert shop.fee(10) == 5\n"
PROOF = f"{TESTS}\n\ndef test_fifty():\n    assert shop.fee(50) == 0\n"
FIX = {"shop.py": RIGHT, "test_shop.py": PROOF}


def stage_bug(repo, config=WITH_QUICK_RUNNER, files=None):
    """The last commit rewrites the bug's line, and so is the likeliest suspect."""
    first = repo.configure(config, {"shop.py": RIGHT, "test_shop.py": TESTS} | (files or {}))
    origin = repo.commit({"shop.py": SHOP.format("> 25 * 2")}, "Spell the limit out")
    return SimpleNamespace(first=first, origin=origin, last=repo.commit({"shop.py": BUGGY}, "Tidy"))


def change(repo, name, *commits, options=()):
    """A task. Each commit is its files and its message."""
    task = repo.start(name, *options)
    for files, message in commits:
        task.commit(files, message)
    return task


def tracked(repo, rev="main"):
    return [json.loads(repo.show(path, rev)) for path in repo.files(rev) if path.startswith(ESCAPES)]


def entries(repo):
    return repo.loop("escape", "report").data["records"]
