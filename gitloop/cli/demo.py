"""A tour: a small real project in a temporary folder, driven through the real commands."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from gitloop import files
from gitloop.cli.options import Json
from gitloop.cli.reply import Reply
from gitloop.errors import Blocked, command
from gitloop.git.cli import Git, scrubbed_environment

_TEST = "import unittest\n\nimport {module}\n\n\nclass Test(unittest.TestCase):\n    def test(self):\n        {body}\n"
_PYTHON = shlex.quote(sys.executable)
_PROJECT = {
    ".gitignore": "__pycache__/\n",
    "shop.py": 'PRICES = {"tea": 3, "cake": 4}\n\n\ndef price(item):\n    return PRICES[item]\n',
    "test_shop.py": _TEST.format(module="shop", body='self.assertEqual(shop.price("tea"), 3)'),
    "smoke.py": 'import shop\n\nfor item, cost in shop.PRICES.items():\n    assert cost > 0, f"{item} is free"\n',
    ".gitloop/config.toml": f"""version = 1

[checks.unit]
run = '''{_PYTHON} -m unittest -q'''

[checks.smoke]
run = '''{_PYTHON} smoke.py'''
stage = "post-merge"
""",
}
_PLAN = f"""goal = "Print a menu"

[[task]]
id = "tax"
prompt = "Add the tax rate"
run = "echo 'RATE = 0.2' > tax.py"
writes = ["tax.py"]

[[task]]
id = "currency"
prompt = "Add the currency, and get it wrong at first"
run = '''if [ $GITLOOP_ATTEMPT = 1 ]; then echo 'SIGN = $'; else echo 'SIGN = "$"'; fi > currency.py'''
writes = ["currency.py"]
checks = ['''{_PYTHON} currency.py''']

[[task]]
id = "menu"
prompt = "Print the menu"
needs = ["tax", "currency"]
run = "echo 'import currency, shop, tax; print(currency.SIGN, shop.PRICES, tax.RATE)' > menu.py"
checks = ['''{_PYTHON} menu.py''']
"""


class _Tour:
    def __init__(self, reply: Reply, folder: Path) -> None:
        self.reply, self.main = reply, folder / "shop"
        # The user's own hooks, signing and target must not steer the tour.
        self.env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self.env |= {
            f"GIT_{role}_{key}": value
            for role in ("AUTHOR", "COMMITTER")
            for key, value in (("NAME", "demo"), ("EMAIL", "demo@example.com"))
        }

    def tell(self, text: str) -> None:
        self.reply.line(f"\n# {text}")

    def loop(self, *args: str, expect: int = 0, progress: bool = False) -> None:
        typed = command("git", "loop", *args)
        argv, env = [sys.executable, "-P", "-m", "gitloop", *args], scrubbed_environment() | self.env
        done = subprocess.run(argv, cwd=self.main, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        self.reply.line(f"$ {typed}\n{done.stderr * progress}{done.stdout.rstrip()}")
        self.reply.data.setdefault("steps", []).append(
            {"command": typed, "status": done.returncode, "output": done.stdout}
        )
        if done.returncode != expect:
            raise Blocked(
                "demo-failed", f"`{typed}` ended with status {done.returncode}:\n{done.stderr}", "git loop demo --keep"
            )

    def git(self, where: Path, *args: str) -> None:
        Git(where, env=self.env).run(*args)

    def commit(self, where: Path, message: str, written: dict[str, str]) -> None:
        for name, text in written.items():
            files.write_atomically(where / name, text.encode())
        self.git(where, "add", "-A")
        self.git(where, "commit", "-m", message)
        self.reply.line(f"  ({where.name} commits: {message})")

    def task(self, name: str) -> Path:
        return self.main.with_name("shop.loop") / name

    def edit(self, name: str, message: str, old: str, new: str, *paths: str) -> None:
        where = self.task(name)
        self.commit(where, message, {path: (where / path).read_text().replace(old, new) for path in paths})

    def run(self) -> None:
        self.tell("A small project. Its unit tests gate each landing, and a smoke test runs afterwards.")
        self.main.mkdir()
        self.git(self.main, "init", "-b", "main")
        self.commit(self.main, "Open the shop", _PROJECT)
        self.loop("init")

        self.tell("Two workers start side by side. One renames price(); the other writes new code that calls it.")
        self.loop("start", "rename-price", "--intent", "Rename price() to unit_price()")
        self.loop("start", "cart", "--intent", "Add a cart")
        self.edit("rename-price", "Rename price", "price(", "unit_price(", "shop.py", "test_shop.py")
        cart = "import shop\n\n\ndef total(items):\n    return sum(shop.price(item) for item in items)\n"
        test = _TEST.format(module="cart", body='self.assertEqual(cart.total(["tea", "cake"]), 7)')
        self.commit(self.task("cart"), "Add a cart", {"cart.py": cart, "test_cart.py": test})

        self.tell("Each passes alone, and git sees no conflict between them.")
        self.loop("check", "rename-price")
        self.loop("check", "cart")
        self.loop("status")

        self.tell("Together they fail. The gate checks the merged tree, so the second never reaches main.")
        self.loop("land", "rename-price", "cart", expect=1)
        self.git(self.task("cart"), "merge", "main")
        self.edit("cart", "Use unit_price", "shop.price", "shop.unit_price", "cart.py")
        self.loop("land", "cart")

        self.tell("This change passes the unit tests but fails the smoke test, and is rolled back.")
        self.loop("start", "coffee", "--intent", "Sell coffee")
        self.edit("coffee", "Sell coffee", '"cake": 4', '"cake": 4, "coffee": 0', "shop.py")
        self.loop("land", "coffee", expect=1)

        self.tell("Its work is still there. Fix it, and land it again.")
        self.edit("coffee", "Charge for coffee", '"coffee": 0', '"coffee": 2', "shop.py")
        self.loop("land", "coffee")

        self.tell(
            "A plan runs unattended: two tasks side by side, and a third that needs both. Any command can be a worker."
        )
        files.write_atomically(self.main.parent / "plan.toml", _PLAN.encode())
        self.loop("run", "../plan.toml", "--dry-run")
        self.loop("run", "../plan.toml", "-j", "2", progress=True)

        self.tell("Every move of main has a receipt, kept as a git note.")
        self.loop("log")
        self.loop("show", "main")


def demo(
    context: typer.Context,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the project, to look around in.")] = False,
    json: Json = False,
) -> None:
    """Take a tour of gitloop, in a temporary folder."""
    reply: Reply = context.obj
    folder = Path(tempfile.mkdtemp(prefix="gitloop-demo-")).resolve()
    try:
        _Tour(reply, folder).run()
    finally:
        if not keep:
            files.remove(folder)
    reply.line()
    if keep:
        reply.data["path"] = folder / "shop"
    reply.suggest(command("cd", folder / "shop") if keep else "git loop init")
