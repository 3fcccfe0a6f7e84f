"""Let a worker reorder the suspects."""

from gitloop import progress
from gitloop.escapes.origin.fix import Fix, span_of
from gitloop.escapes.origin.suspects import Evidence, Suspect
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.workers.briefing import diff, fenced, sections
from gitloop.workers.consult import Consulting, Question
from gitloop.workers.results import as_list

_FORM = '{"ranking": ["the likeliest commit\'s id", "the next"], "reason": "why the first"}'
_ASK = "Which suspect brought in the bug that this fix corrects? This checkout is the code before the fix."


def reranked(repo: Repo, target: str | None, name: str, fix: Fix, ranked: list[Suspect]) -> list[Suspect]:
    """It can only reorder guesses: it adds no suspect, and what is certain stays first."""
    consulting = Consulting(repo, load.config_or_default(repo, target), target or "")
    consulting.validate(name)
    certain = [each for each in ranked if each.confidence == 1]
    guesses = [each for each in ranked if each.confidence < 1]
    if len(guesses) < 2:
        progress.say(f"There is nothing for {name} to reorder.")
        return ranked
    parts = {
        "Question": _ASK,
        "The fix's messages": fenced("\n".join(fix.messages)[:4000]) if fix.messages else "",
        "The fix": diff(repo, *span_of(repo, fix), 40 << 10),
    }
    for each in guesses:
        about = "\n".join([each.subject, *(evidence.text for evidence in each.evidence)])
        patch = diff(repo, trees.before(repo, each.commit), each.commit, 12 << 10)
        parts[f"Suspect {each.commit}"] = f"{fenced(about)}\n{patch}"
    title = "Rank the suspects"
    report = consulting.ask(name, Question(fix.base, title, sections(title, parts), _FORM, "ranker"))
    said = [str(item).strip().lower() for item in as_list(report.result.get("ranking")) if not report.code]
    chosen = {each.commit: each for item in said for each in guesses if len(item) >= 7 and each.commit.startswith(item)}
    if not chosen:
        progress.warn(f"{name} gave no ranking ({report.reason or 'it named no suspect'}), so the order is unchanged.")
    for place, each in enumerate(chosen.values(), 1):
        reason = f": {str(report.result['reason'])[:500]}" if place == 1 and report.result.get("reason") else ""
        each.evidence.insert(0, Evidence("worker", f"{name} ranks it number {place}{reason}"))
    return [*certain, *chosen.values(), *(each for each in guesses if each.commit not in chosen)]
