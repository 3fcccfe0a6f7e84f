"""The surface audit: where else a change may belong, and what its task decided about each place."""

from collections import defaultdict
from collections.abc import Collection
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gitloop.escapes.ledger.record import Rule
from gitloop.escapes.rules import firing
from gitloop.escapes.rules.firing import Expander
from gitloop.git import diffs, lines, reflogs, trees
from gitloop.git.refs import Store
from gitloop.git.repo import Repo
from gitloop.receipts.record import Audit, Fire, Place, Query
from gitloop.records import Record, readable
from gitloop.source import file_kinds, terms
from gitloop.tasks.record import Task
from gitloop.tasks.verdicts import AUDITS, verdict_key

AXES = ("dependents", "duplicates", "other-paths", "shared-state")
# A term is too common in more files than this; or in most of a small project's, if that is more than a few.
COMMON = 15
_FEW = 5


class Decision(Struct):
    state: Literal["included", "excluded"]
    reason: str


class Answers(Record, kw_only=True):
    """A task's part of its audit. The places are found afresh each time, so they can't go stale."""

    kind: str = "surface"
    task: str | None = None
    head: str = ""
    birth: str | None = None  # a plain branch's oldest reflog entry
    queries: list[Query] = []
    decisions: dict[str, Decision] = {}
    confirmed: bool = False


class Surface(NamedTuple):
    audit: Audit
    fires: list[Fire]

    def blocking(self, required: bool) -> list[Place]:
        return [place for place in self.audit.places if place.state == "open" and (required or place.rules)]


ANSWERS = Store(AUDITS.split("/")[2], Answers)


def answers_of(repo: Repo, branch: str, task: Task | None) -> Answers | None:
    """Not those of an earlier task or branch of the same name."""
    found = ANSWERS.get(repo, verdict_key(branch))
    if not found:
        return None
    if task or found.task:
        return found if task and task.id == found.task else None
    log = _reflog(repo, branch)  # a bare repository keeps none
    is_same_branch = not log or (log[-1] == found.birth and any(entry.startswith(found.head) for entry in log))
    return found if is_same_branch else None


def keep(repo: Repo, branch: str, answers: Answers, head: str) -> None:
    birth = None if answers.task else next(reversed(_reflog(repo, branch)), None)
    ANSWERS.put(repo, verdict_key(branch), replace(answers, head=head, birth=birth), keeps=head)


def _reflog(repo: Repo, branch: str) -> list[str]:
    return [f"{entry.commit}:{entry.time}" for entry in reflogs.read(repo, f"refs/heads/{branch}")]


def recall(repo: Repo, task: Task, audit: Audit) -> None:
    """Give a task whose landing was rolled back the answers that it had landed with."""
    decisions = {
        place.path: Decision(place.state, place.reason or "")
        for place in audit.places
        if place.state == "included" or place.state == "excluded"
    }
    answers = Answers(task=task.id, queries=audit.queries, decisions=decisions, confirmed=audit.confirmed)
    if not answers_of(repo, task.branch, task):
        keep(repo, task.branch, answers, task.start)


def if_due(
    repo: Repo, old: str, new: str, rules: Collection[Rule], answers: Answers | None, *, required: bool
) -> Surface | None:
    """A landing pays for an audit only if its task, the config or a rule asks for one."""
    edits = firing.edits(repo, old, new) if rules or answers or required else {}
    if answers or required or any(firing.fires(rule.trigger, edits) for rule in rules):
        return survey(repo, old, new, edits, rules, answers or Answers())
    return None


def survey(repo: Repo, old: str, new: str, edits: firing.Edits, rules: Collection[Rule], answers: Answers) -> Surface:
    tree = Expander(repo, new)
    found, dropped = _by_terms(repo, old, new, edits, tree)
    for query in answers.queries:
        for path in tree.holding(query.text):
            found[path].append(query.text)
    demands: dict[str, list[Rule]] = defaultdict(list)
    fires = []
    for rule in rules:
        if not firing.fires(rule.trigger, edits):
            continue
        places = tree.places(rule)
        for path in places:
            demands[path].append(rule)
        others = ({name: text for name, text in edits.items() if name != path} for path in places & edits.keys())
        fires.append(Fire(rule.id, rule.escape, any(firing.fires(rule.trigger, each) for each in others)))
    # A task may know of a place that no search finds.
    named = {*found, *demands}
    named |= {path for path in answers.decisions.keys() - map(readable, named) if tree.has(path)}
    rewritten = {change.path for change in trees.changes(repo, old, new) if change.before.oid != change.after.oid}
    listed = [_place(path, path in rewritten, found[path], demands[path], answers) for path in sorted(named)]
    return Surface(Audit(answers.confirmed, listed, answers.queries, dropped), fires)


def _by_terms(
    repo: Repo, old: str, new: str, edits: firing.Edits, tree: Expander
) -> tuple[dict[str, list[str]], list[str]]:
    hunks = [hunk for hunk in diffs.hunks(repo.plain, old, new, "--") if not file_kinds.is_gitloops(hunk.path)]
    own = [hunk for hunk in hunks if file_kinds.is_product(hunk.path) and not file_kinds.is_generated(hunk.path)]
    found = defaultdict(list)
    dropped = []
    for term, holders in lines.holders_by_word(repo.plain, repo.tree(new), terms.changed(own or hunks)).items():
        outside = [
            p for p in holders - edits.keys() if not file_kinds.is_gitloops(p) and not file_kinds.is_generated(p)
        ]
        if len(outside) > COMMON or (len(outside) > _FEW and len(outside) > len(tree.paths()) * 2 / 3):
            dropped.append(term)
        else:
            for path in outside:
                found[path].append(term)
    return found, dropped


def _place(path: str, changed: bool, found_by: list[str], rules: list[Rule], answers: Answers) -> Place:
    must_change = any(rule.no_exclude for rule in rules)
    place = Place(
        readable(path),
        "changed" if changed else "open",
        found_by=list(dict.fromkeys(found_by)),
        rules=[rule.id for rule in rules],
        must_change=must_change,
    )
    decision = answers.decisions.get(place.path)
    if decision and not changed and not must_change:
        return replace(place, state=decision.state, reason=decision.reason)
    return place
