"""Write plans, and read runs."""

import json
import time

import msgspec
from harness import wait_for
from ledgers import opened

from gitloop.runs.state import eventlog
from gitloop.runs.state.view import view


def plan(repo, *tasks, name="plan.json", **settings):
    path = repo.path.parent / name
    path.write_text(json.dumps(settings | {"task": list(tasks)}))
    return str(path)


def task(name, before="", **keys):
    """Its worker notes that it ran, does `before`, and adds a line to a file of its own."""
    script = f'echo {name} >> "$HOME/ran"; cp "$GITLOOP_BRIEF" "$HOME/{name}.$GITLOOP_ATTEMPT.brief"\n{before}\n'
    return {"id": name, "run": f"{script}echo $GITLOOP_ATTEMPT >> {name}.txt"} | keys


def hold(gate="go"):
    """Shell that waits until the test lets it go on."""
    return f'echo $$ > "$HOME/$GITLOOP_TASK.pid"; while [ ! -e "$HOME/{gate}" ]; do sleep 0.05; done'


def release(repo, gate="go"):
    repo.write({f"../home/{gate}": ""})


def holding(repo, name):
    """Wait until the task's worker has reached `hold`, and give its pid."""
    wait_for(lambda: repo.has(f"../home/{name}.pid") and repo.read(f"../home/{name}.pid"))
    return int(repo.read(f"../home/{name}.pid"))


def ran(repo):
    return repo.read("../home/ran").split() if repo.has("../home/ran") else []


def brief(repo, name, attempt=1):
    return repo.read(f"../home/{name}.{attempt}.brief")


def states(data):
    return {each["id"]: each["state"] for each in data["tasks"]}


def entry(data, name):
    return next(each for each in data["tasks"] if each["id"] == name)


def current(repo):
    return next(iter(repo.loop("status").data["runs"]), {"tasks": []})


def glance(repo):
    """What `current` gives, read in this process: polling with commands would take the processor from the run."""
    logs = eventlog.unfinished(opened(repo))
    return msgspec.to_builtins(view(logs[0])) if logs else {"tasks": []}


def watch(repo, condition):
    """Wait until a glance at the run meets the condition, and give that glance."""
    deadline = time.monotonic() + 60
    while not condition(seen := glance(repo)):
        assert time.monotonic() < deadline, seen
        time.sleep(0.1)
    return seen


def until(repo, **wanted):
    return watch(repo, lambda run: wanted.items() <= states(run).items())
