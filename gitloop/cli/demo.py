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
from gitloop.cli.options import Context
from gitloop.cli.reply import Reply
from gitloop.errors import Blocked, command
from gitloop.git.cli import Git, scrubbed_environment

_TEST = "import unittest\n\nimport {module}\n\n\nclass Test(unittest.TestCase):\n    def test(self):\n        {body}\n"
_PYTHON = f"{shlex.quote(sys.executable)} -B"  # it leaves no bytecode for git to list
_PROJECT = {
    "shop.py": 'PRICES = {"tea": 3, "cake": 4}\n\n\ndef price(item):\n    return PRICES[item]\n\n\nDELIVERY_FEE = 2\n',
    "page.js": "const DELIVERY_FEE = 2;\n",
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
        self.reply = reply
        self.main = folder / "shop"
        # The user's own hooks, signing and target must not steer the tour.
        self.env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self.env |= {
            f"GIT_{role}_{key}": value
            for role in ("AUTHOR", "COMMITTER")
            for key, value in (("NAME", "demo"), ("EMAIL", "demo@example.com"))
        }

    def tell(self, text: str) -> None:
        self.reply.line(f"\n# {text}")

    def loop(self, *args: str, expect: int = 0, progress: bool = False, task: str | None = None) -> str:
        typed = command("git", "loop", *args)
        argv = [sys.executable, "-P", "-m", "gitloop", *args]
        env = scrubbed_environment() | self.env
        cwd = self.task(task) if task else self.main
        done = subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        shown = done.stderr + done.stdout if progress else done.stdout
        self.reply.line(f"{task or ''}$ {typed}\n{shown.rstrip()}")
        self.reply.data.setdefault("steps", []).append(
            {"command": typed, "status": done.returncode, "output": done.stdout}
        )
        if done.returncode != expect:
            raise Blocked(
                "demo-failed", f"`{typed}` ended with status {done.returncode}:\n{done.stderr}", "git loop demo --keep"
            )
        return done.stdout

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

        self._fix()
        self._escape()

        self.tell(
            "A plan runs unattended: two tasks side by side, and a third that needs both. Any command can be a worker."
        )
        files.write_atomically(self.main.parent / "plan.toml", _PLAN.encode())
        self.loop("run", "../plan.toml", "--dry-run")
        self.loop("run", "../plan.toml", "-j", "2", progress=True)

        self.tell("Every move of main has a receipt, kept as a git note.")
        self.loop("log")
        self.loop("show", "main")

    def _fix(self) -> None:
        self.tell("No test buys the same thing twice, so this bug gets past the checks.")
        self.loop("start", "tidy-total")
        self.edit("tidy-total", "Tidy the total", "in items", "in set(items)", "cart.py")
        self.loop("land", "tidy-total")

        self.tell("Someone fixes it, with a test. gitloop notices, finds where it came from, and guards the fix.")
        self.loop("start", "fix-total")
        test = _TEST.format(module="cart", body='self.assertEqual(cart.total(["tea", "tea"]), 6)')
        cart = (self.task("fix-total") / "cart.py").read_text().replace("set(items)", "items")
        written = {"cart.py": cart, "test_twice.py": test.replace("def test(", "def test_two_teas(")}
        self.commit(self.task("fix-total"), "Fix the total of two teas", written)
        self.loop("land", "fix-total")

    def _escape(self) -> None:
        self.tell("No check knows that the web page has a copy of the delivery fee, so this bug escapes.")
        self.loop("start", "raise-fee", "--intent", "Raise the delivery fee")
        self.edit("raise-fee", "Raise the fee", "DELIVERY_FEE = 2", "DELIVERY_FEE = 3", "shop.py")
        self.loop("land", "raise-fee")

        self.tell("Its fix has no test, so it must say where it came from. gitloop finds that, and drafts a rule.")
        self.loop("start", "fix-fee", "--fix", "--intent", "Show the right delivery fee")
        self.edit("fix-fee", "Show the right fee", "DELIVERY_FEE = 2", "DELIVERY_FEE = 3", "page.js")
        self.loop("land", "fix-fee", expect=1)
        suspect = self.loop("escape", "suspects", task="fix-fee").split()[1]
        self.loop("escape", "declare", "--of", suspect, "--label", "surface", task="fix-fee")
        self.loop("escape", "learn", task="fix-fee")
        self.commit(self.task("fix-fee"), "Record the escape", {})
        self.loop("land", "fix-fee")

        self.tell("The next worker makes the same mistake, with another value and from the other file. It is stopped.")
        self.loop("start", "cut-fee", "--intent", "Cut the delivery fee")
        self.edit("cut-fee", "Cut the fee", "DELIVERY_FEE = 3", "DELIVERY_FEE = 1", "page.js")
        self.loop("land", "cut-fee", expect=1)
        self.edit("cut-fee", "Cut it in the shop too", "DELIVERY_FEE = 3", "DELIVERY_FEE = 1", "shop.py")
        self.loop("land", "cut-fee")
        self.loop("escape", "report")


def demo(
    context: Context, keep: Annotated[bool, typer.Option("--keep", help="Keep the project, to look around in.")] = False
) -> None:
    """Take a tour of gitloop, in a temporary folder."""
    reply = context.obj
    folder = Path(tempfile.mkdtemp(prefix="gitloop-demo-")).resolve()
    try:
        _Tour(reply, folder).run()
    finally:
        if not keep:
            files.remove(folder, within=folder.parent)
    reply.line()
    if keep:
        reply.data["path"] = folder / "shop"
    reply.suggest(command("cd", folder / "shop") if keep else "git loop init")
