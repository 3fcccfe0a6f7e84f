"""Show a plan before it runs."""

import json
from copy import deepcopy
from pathlib import Path

import msgspec

from gitloop.cli.reply import Reply
from gitloop.runs.plan.graph import Graph, Wait
from gitloop.runs.plan.schema import Plan


def show(reply: Reply, plan: Plan, files: list[str], *, as_mermaid: bool) -> None:
    graph = Graph(plan.task)
    (waves, waits) = graph.waves(sorted(files))
    critical = graph.critical_path()
    reply.data |= {"waves": waves, "critical_path": critical, "waits": [wait._asdict() for wait in waits]}
    if as_mermaid:
        reply.data["mermaid"] = _mermaid(graph, waits, critical)
        reply.line(reply.data["mermaid"])
        return
    lines = [f"Wave {number}: {', '.join(wave)}" for number, wave in enumerate(waves, 1)]
    lines.append(f"Critical path: {' -> '.join(critical)}")
    for wait in waits:
        patterns = " and ".join(dict.fromkeys(wait.patterns))
        shared = f"{wait.file} ({patterns})" if wait.file and wait.file != patterns else patterns
        lines.append(f"{wait.task} waits for {wait.behind}: both may write {shared}")
    reply.line("\n".join(lines))


def present(reply: Reply, plan: Plan, path: Path) -> None:
    """All of a plan that a worker wrote, since to approve it is to run its commands."""
    table = msgspec.to_builtins(plan)
    reply.data = {"plan": table, "path": path}
    blocks = {task.pop("id"): task for task in deepcopy(table["task"])}
    for title, keys in ({"The plan": {key: value for key, value in table.items() if key != "task"}} | blocks).items():
        reply.line(title)
        for key, value in ((key, value) for key, value in keys.items() if value != {}):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            reply.line(f"    {key}: {text}".replace("\n", "\n        "))
    reply.line(f"It is saved as {path}")


def _mermaid(graph: Graph, waits: list[Wait], critical: list[str]) -> str:
    # An id such as "end" is a keyword there, so nodes are numbered. Ids hold nothing that needs escaping in a label.
    node = {name: f"t{number}" for number, name in enumerate(graph.tasks)}
    lines = [f'{node[name]}["{name}"]' for name in graph.tasks]
    lines += [f"{node[name]} --> {node[each]}" for name, later in graph.dependents.items() for each in later]
    lines += [f"{node[wait.behind]} -. writes .-> {node[wait.task]}" for wait in waits]
    lines += ["classDef critical stroke-width:3px", f"class {','.join(map(node.__getitem__, critical))} critical"]
    return "\n  ".join(["flowchart LR", *lines])
