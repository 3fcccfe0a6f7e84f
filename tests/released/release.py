"""What a release promises to keep. `python tests/released/release.py` writes this version's folder, once."""

import os
import sys
import tarfile
from pathlib import Path
from typing import get_type_hints

from typer.core import TyperOption

from gitloop import __version__
from gitloop.display import schemas
from gitloop.git.repo import Repo
from gitloop.web import api
from gitloop.web.app import application

sys.path.append(str(Path(__file__).parents[1] / "support"))
from commands import every_command
from harness import CHECK, CONFIG, LINES, SMOKE, UNIT, Folder, finish, wait_for
from ledgers import declare, missed_copy
from plans import plan

HERE = Path(__file__).parent
MEMBER = """[workers.member]\nrun = '''echo '{"answer": "a", "vote": "a", "verdict": "pass"}' > $GITLOOP_RESULT'''\n"""
# Run in this order, each in the checkout or in the task named before the colon.
TOUR = """
status | log | show raise | verify | doctor | init | gc --dry-run | tail | escape report |
escape report main~4..main | escape replay | escape backfill --dry-run | escape suspects main~2 | check ready |
land ready --reviewer member | land dirty | land held | land held --approve | land bad | land missed |
missed: surface | missed: surface query MAX_ITEMS | missed: surface include client.js --reason Seen |
missed: surface exclude client.js --reason Apart | missed: escape declare --of main --label scenario |
missed: escape learn --waive Later | missed: escape declare --remove | rollback | restore dropped | drop dropped |
start new | pause | approval held | block second | rework second | skip second | rework second | approve |
reject | next | replan ../plan.json | halt | resume | run ../plan.json --dry-run | sync ../origin.git |
council Why --member member,member --synthesis vote | hooks uninstall | hooks install | schema config |
completion bash | serve --stop | gc | land nothing
"""


def build(repo):
    """Receipts, a ledger, tasks in several states, and a run whose supervisor was killed."""
    repo.commit({"app.txt": LINES, "check.sh": CHECK, ".gitignore": "*.log\n", CONFIG: UNIT + SMOKE + MEMBER}, "Begin")
    repo.loop("init")
    bad, fix = missed_copy(repo)
    declare(fix, bad, "surface")
    fix.loop("escape", "learn")
    fix.commit({})
    repo.land("fix")
    repo.branch("late", {"late.txt": "LATE"})
    repo.land("late")
    changes = {"ready": {"ready.txt": "x"}, "held": {"check.sh": f"{CHECK}\n"}, "bad": {"bad.txt": "BROKEN"}}
    changes |= {"missed": {"server.py": "MAX_ITEMS = 30\nPORT = 1\n"}, "dirty": {"d": "x"}, "dropped": {"e": "x"}}
    tasks = {name: repo.task(name, files, "--intent", f"Do {name}") for name, files in changes.items()}
    for name in ("dirty", "dropped"):
        tasks[name].write({"wip.txt": "unsaved", "notes.log": "ignored"})
    repo.land("held", "bad")
    repo.loop("drop", "dropped")
    second = "echo x >> second.txt; [ $GITLOOP_ATTEMPT != 1 ] || sleep 600"
    steps = {"id": "first", "run": "echo x > first.txt"}, {"id": "second", "run": second, "needs": ["first"]}
    running = repo.spawn("run", plan(repo, *steps))
    wait_for(lambda: list(repo.path.parent.glob("shop.loop/*/second.txt")))
    running.kill()
    finish(running)
    repo.loop("status")
    repo.sh("git worktree remove -f ../shop.loop/_gate-0; git config --unset loop.python; git gc -q")
    repo.sh("rm -r .git/gitloop .git/hooks/*.sample; git init -q --bare --template= ../origin.git")


def interface(repo):
    """Each line is one thing that a script may rely on."""
    lines = {*_commands(), *_routes()}
    for name in schemas.KINDS:
        for kind, definition in schemas.of(name)["$defs"].items():
            lines |= {f"{name} has {kind}.{key}" for key in definition["properties"]}
    for step in (" ".join(each.split()) for each in TOUR.split("|")):
        task, _, words = step.rpartition(": ")
        ran = (repo.at(f"../shop.loop/{task}") if task else repo).loop(*words.split())
        lines |= {f"{step}: exit {ran.status} {ran.code if ran.status else 'ok'}"}
        lines |= {f"{ran.json['command']} gives {key}" for key in _keys(ran.json, "")}
    return lines


def _commands():
    for words, command in every_command().items():
        path = f"git loop {words}".strip()
        yield path
        for param in command.params:
            for choice in getattr(param.type, "choices", ()):
                yield f"{path} {param.opts[-1]}={choice}"
            if isinstance(param, TyperOption):
                value = "" if param.is_flag else " VALUE"
                yield from (f"{path} {option}{value}" for option in param.opts)
            else:
                yield f"{path} {param.metavar}"


def _routes():
    for route in application(Repo(HERE, HERE, None), "main", 1, "token").routes:
        yield from (f"{method} {route.path}" for method in route.methods)
    for control in api.CONTROLS:
        yield from (
            f"POST /{control.__name__} takes {key}" for key in get_type_hints(control)["body"].__struct_fields__
        )


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith(".schema"):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _keys(item, f"{path}.{key}")


def unpack(version, home):
    with tarfile.open(HERE / version / "repository.tar.gz") as archive:
        archive.extractall(home.path, filter="tar")
    return home.at("shop")


if __name__ == "__main__":
    (HERE / __version__).mkdir()
    (place := Path("/tmp/gitloop-release")).mkdir()  # git stores the worktrees' paths, so this one says nothing
    env = {"HOME": str(place), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    home = Folder(place, env)
    home.sh(
        "git config --global user.name Test; git config --global user.email test@example.com; git init -qb main shop"
    )
    build(home.at("shop"))
    home.sh(f"tar -czf {HERE / __version__}/repository.tar.gz --owner=0 --group=0 --numeric-owner *")
    (HERE / __version__ / "interface.txt").write_text(
        "".join(f"{line}\n" for line in sorted(interface(home.at("shop"))))
    )
    home.sh(f"rm -rf {place}")
