"""What a worker is told."""

import json

from gitloop import progress
from gitloop.errors import LoopError, listing
from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.record import LABEL_HELP
from gitloop.escapes.rules import advice
from gitloop.gate.guards.allowed_paths import may_write
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy import commands
from gitloop.policy.config import Config, WorkerConfig
from gitloop.receipts import contract
from gitloop.receipts.record import Claimed, Receipt
from gitloop.receipts.store import Receipts
from gitloop.runs.plan.schema import BRIEF_LIMIT, PlanTask
from gitloop.runs.state.events import TurnEnd
from gitloop.runs.state.run_state import RunState
from gitloop.runs.state.run_task import RunTask
from gitloop.runs.supervise.commit_hooks import REFUSED
from gitloop.workers.briefing import fenced, how_to_answer, sections
from gitloop.workers.order import Terms

LARGE = 64 << 10
_MOST_FILES = 50
_LONGEST_CLAIM = 32_000


def write(
    of: RunTask, config: Config, attempt: int, conflicts: list[str], terms: Terms | None, failure: TurnEnd | None
) -> str:
    """Without `terms`, it is for a person."""
    repo, run, name, task = of.repo, of.run, of.name, of.spec
    guarded = [*config.protect, *(f"the test settings in {name}" for name in config.protect_keys)]
    protected = f"Changes to these need a person's approval: {', '.join(guarded)}" if guarded else ""
    by_hand = f"Commit, and run `git loop land {of.full_name}`."
    earlier = run.graph.ancestors(name)
    room = min(_LONGEST_CLAIM, BRIEF_LIMIT // 8 // max(len(earlier), 1))  # in characters, of up to four bytes
    parts = {
        "Goal": run.plan.goal,
        "Your task": task.prompt,
        "Notes from a person": "\n\n".join(of.state.notes),
        "What went wrong last time": _failure(failure) if failure else "",
        "Conflicts": _conflicts(run.target, conflicts) if conflicts else "",
        "Allowed paths": "\n\n".join(filter(None, [_items(task.writes) or "Any.", protected])),
        "Where you are": _where(terms) if terms else "",
        "Checks that must pass": fenced("\n".join(map(commands.text, of.checks(config)))),
        "Services": _services(config) if terms else "",
        **_from_the_ledger(of),
        "Where the bug came from": _DECLARE if task.fix else "",
        "The test to write": _TEST_FOR.format(fix=task.test_for) if task.test_for else "",
        "Contracts of earlier tasks": "\n\n".join(_contract(repo, run, each, room) for each in earlier),
        "When you are done": _finish(terms.worker, task) if terms else by_hand,
    }
    text = sections(f"Task {name}, attempt {attempt}", parts)
    size = len(text.encode(errors="replace"))
    if size > BRIEF_LIMIT:
        message = f"its brief is {size >> 10} KiB, over the limit of {BRIEF_LIMIT >> 10}; shorten its prompt or needs"
        raise LoopError("brief-too-large", message)
    if size > LARGE:
        progress.warn(f"its brief is large ({size >> 10} KiB), and a worker may lose track of it")
    return text


_RESULT = '{"summary": "...", "contract": {"exports": [], "types": [], "signatures": []}, "risks": []}'
_IF_UNFINISHED = """If you stop before the whole task is done, for whatever reason, add "unfinished": "REASON" to it.
Then your work is kept, and doesn't land."""
_BY_RESULT = """If your sandbox keeps `git loop` from writing, add to that JSON instead. To exclude places:
"exclude": {"PATH": "REASON"}."""
_ORIGIN = """ For the bug's origin:
"origin": {"of": "COMMIT", "label": "LABEL", "promote": "CHECK", "lesson": "TEXT"}, or
{"pre_existing": "REASON"}, or {"external": "REASON"}."""
_DECLARE = f"""This task fixes a bug. Give it a test that fails without the fix, and gitloop records the bug.
If there can be no such test, it can't land until it says where the bug came from:
- `git loop escape suspects` ranks the commits that may have brought it in.
- `git loop escape declare --of COMMIT` records it; or `--pre-existing REASON`, or `--external REASON`.
- `--lesson TEXT` tells later workers what to watch for.
- `--label LABEL` is optional: {LABEL_HELP}.
- For surface, then run `git loop escape learn`."""
_TEST_FOR = """Commit {fix} fixed a bug (`git show {fix}`).
Write a test that fails without that fix. gitloop reverses the fix and runs your test, and accepts it only if:
- it passes on the code as it is. Change only tests;
- it fails with the fix reversed, every time, by a wrong value or a crash. A missing import or name doesn't count;
- it runs the code. A test that reads the source's text, or git's history, is refused;
- one of the checks above runs it.
`git loop check` tries all of that."""
_AFTER_A_REFUSAL = """Nothing was committed. Mend what the hook objects to, and don't bypass it. If that is the commit's
message, add "commit_message": "TEXT" to your result."""
_STASH = "Don't use `git stash`: all worktrees share one stash, so you may pop another worker's changes."
_CLASSIFY = """`git loop surface` lists the places. Change each, or say why it needs no change:
`git loop surface exclude PATH --reason TEXT`."""


def _services(config: Config) -> str:
    services = config.services_of(*config.checks.values())
    lines = [f"{name}: {', '.join(service.variables) or 'no variables'}" for name, service in services.items()]
    return f"These are started for you, with fresh data, and their variables are set:\n{_items(lines)}" if lines else ""


def _where(terms: Terms) -> str:
    spec = terms.need.spec
    is_isolated = spec.mode != "worktree"
    notes = []
    if is_isolated:
        notes.append(f"In a {spec.mode}: write only in this worktree and /tmp. git can read, but not commit.")
    if spec.network is False:
        notes.append("There is no network.")
    if is_isolated or terms.site.cluster:
        notes.append("`git loop` doesn't work here.")
    if not is_isolated:
        notes.append(_STASH)
    return " ".join(notes)


def _from_the_ledger(of: RunTask) -> dict[str, str]:
    repo, run, task = of.repo, of.run, of.spec
    tip = targets.tip(repo, run.target)
    book = store.read(repo, tip)
    concerns = may_write(task.writes)
    text = f"{run.plan.goal}\n{task.prompt}"
    rules = [f"{rule.says} (rule {rule.id})" for rule in advice.rules(repo, tip, book, concerns, text)]
    lessons = [
        f"{listing(each.paths)}: {each.lesson}".removeprefix(": ") for each in advice.lessons(book, concerns, text)
    ]
    return {
        "Rules from earlier bugs": f"{fenced(_items(rules))}\n\n{_CLASSIFY}" if rules else "",
        "Lessons from earlier bugs": fenced(_items(lessons)),
    }


def _items(items: list[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _finish(worker: WorkerConfig, task: PlanTask) -> str:
    ending = "Exit with status 0" if worker.run else "Just stop: nobody is here to answer a question"
    text = f"{ending}. gitloop commits what you leave, checks it and lands it. Tell later tasks what they can rely on."
    text += f" {how_to_answer(worker)}\n{_RESULT}"
    text += f"\n\n{_IF_UNFINISHED}"
    if worker.agent:
        text += f"\n\n{_BY_RESULT}"
        if task.fix:
            text += _ORIGIN
    return text


def _failure(failure: TurnEnd) -> str:
    parts = [f"{failure.code}: {failure.reason}", fenced(failure.output)]
    if failure.code in ("conflict", "outside-writes", "uncommitted", "surface-unclassified"):
        parts.append(_items(failure.files[:_MOST_FILES]))
    if failure.code == "surface-unclassified":
        parts.append(_CLASSIFY)
    if failure.code == REFUSED:
        parts.append(_AFTER_A_REFUSAL)
    if failure.others:
        parts.append(f"Landed since this task began, likeliest cause first:\n{_items(failure.others)}")
    return "\n\n".join(filter(None, [*parts, "Your earlier work is still in this worktree."]))


def _conflicts(target: str, paths: list[str]) -> str:
    ask = "Resolve the conflict in each of these, or `touch` one that has no markers to keep it as it is"
    return f"{target} is being merged into this worktree. {ask}:\n{_items(paths)}"


def _contract(repo: Repo, run: RunState, name: str, room: int) -> str:
    receipt = _verified(repo, run.tasks[name].outcome, name)
    assert receipt.contract
    claimed = receipt.claimed or Claimed()
    declared = json.dumps(claimed.contract, indent=1, ensure_ascii=False) if claimed.contract else ""
    said = "\n".join(filter(None, [claimed.summary and claimed.summary[: room // 2], declared]))
    if len(said) > room or len(claimed.summary or "") > room // 2:
        said = f"{said[:room]}\n[cut; `git loop show --json {receipt.id}` has all of it]"
    parts = [
        f"### {name} (contract {receipt.contract.digest[:12]})",
        f"Changed: {listing(receipt.contract.files, _MOST_FILES) or 'nothing'}",
        f"Its worker says:\n{fenced(said)}" if said else "",
    ]
    return "\n\n".join(filter(None, parts))


def _verified(repo: Repo, outcome: TurnEnd | None, name: str) -> Receipt:
    found = Receipts(repo).on(outcome.noted_on) if outcome and outcome.noted_on else []
    stored = next((each for each in found if outcome and each.receipt.id == outcome.receipt), None)
    if not stored or not contract.is_sound(repo, stored):
        problem = "altered" if stored else "missing"
        raise LoopError("bad-contract", f"the contract of {name} is {problem}; rework {name}")
    return stored.receipt
