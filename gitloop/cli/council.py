"""council."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
import typer

from gitloop.cli.options import Context, Target, begin
from gitloop.display.receipts import spending
from gitloop.errors import UsageError, command, did_you_mean
from gitloop.git import target as targets
from gitloop.landing import recovery
from gitloop.policy import document, load
from gitloop.policy.config import Config, Council
from gitloop.workers import council as councils
from gitloop.workers.briefing import sections
from gitloop.workers.consult import Consulting, Question
from gitloop.workers.council import Answer


def council(
    context: Context,
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="About the commit that is checked out here.")],
    members: Annotated[
        list[str] | None, typer.Option("--member", metavar="WORKER", help="Two to five: repeat it, or use commas.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--council", metavar="NAME", help="One from the config, which the other options override."),
    ] = None,
    rounds: Annotated[
        int | None,
        typer.Option("--rounds", metavar="N", help="Up to three. From the second, they see each other's answers."),
    ] = None,
    synthesis: Annotated[
        Literal["none", "vote", "judge"] | None,
        typer.Option("--synthesis", help="Default: none, or judge with --judge."),
    ] = None,
    judge: Annotated[
        str | None, typer.Option("--judge", metavar="WORKER", help="Who weighs the answers and decides.")
    ] = None,
    choices: Annotated[
        list[str] | None, typer.Option("--choice", metavar="TEXT", help="What may be voted for. Default: anything.")
    ] = None,
    target: Target = None,
) -> None:
    """Put a question to several read-only workers."""
    reply = context.obj
    repo = begin()
    recovery.refuse_from_inside(repo)
    target = targets.choose(repo, target)
    config = load.config_or_default(repo, target)
    names = [each.strip() for member in members or () for each in member.split(",")]
    given = {"members": names or None, "rounds": rounds, "synthesis": synthesis, "judge": judge}
    try:
        panel = _panel(config, name, given)
    except document.Invalid as error:
        context.fail(f"{str(error)[:1].upper()}{str(error)[1:]}.")
    if not question.strip():
        context.fail("The question is empty.")
    vote = " or ".join(choices) if choices else "your position, in as few words as another member would use"
    fields = ['"answer": "your answer, with its reasons"']
    if choices or panel.synthesis == "vote":
        fields.append(f'"vote": "{vote}"')
    form = "{" + ", ".join(fields) + "}"
    asked = Question(
        repo.require("HEAD" if repo.top else target),
        question,
        sections("A question for a council", {"Question": question}),
        form,
        "member",
        "vote",
        tuple(choices or ()),
    )
    result = councils.hold(Consulting(repo, config, target), name or "council", panel, asked)
    reply.data = {
        "answers": list(map(_data, result.answers)),
        "judge": result.judge and _data(result.judge),
        "synthesis": panel.method,
        "decision": result.decision,
        "receipt": result.citation.id,
    }
    for each in [*result.answers, *filter(None, [result.judge])]:
        notes = [
            "judge" if each is result.judge else "",
            f"votes {each.vote}" if each.vote and each.vote != each.text.casefold() else "",
            spending(each.report.worker.usage),
        ]
        reply.line(f"{'✗' if each.report.code else '·'} {', '.join(filter(None, [each.member, *notes]))}")
        reply.line("".join(f"    {line}\n" for line in (each.report.reason or each.text).splitlines()))
    if all(each.report.code for each in result.answers) or (result.judge and not result.decision):
        reply.conclude(3, "no-answer", "The judge gave no decision." if result.judge else "No member answered.")
    elif panel.synthesis == "vote" and not result.decision:
        reply.conclude(1, "no-majority", "No answer has a strict majority.")
    if panel.synthesis == "vote":
        votes = Counter(each.vote or "no vote" for each in result.answers)
        reply.line(", ".join(f"{vote}: {count}" for vote, count in votes.most_common()))
    if reply.error or panel.synthesis == "vote":
        reply.line(f"✗ {reply.error['message']}" if reply.error else f"✓ The majority: {result.decision}")
    reply.suggest(command("git", "loop", "show", result.citation.id))


def _panel(config: Config, name: str | None, given: Mapping[str, object]) -> Council:
    if name is not None and name not in config.councils:
        raise UsageError(
            "unknown-council",
            f'The policy has no council "{name}"{did_you_mean(name, config.councils)}.',
            load.EDIT_CONFIG,
        )
    base = msgspec.to_builtins(config.councils[name]) if name else {"members": []}
    if given["synthesis"] or given["judge"]:
        base.pop("synthesis", None)
        if given["synthesis"] != "judge":
            base.pop("judge", None)
    return document.convert(base | {key: value for key, value in given.items() if value is not None}, Council)


def _data(answer: Answer) -> dict[str, object]:
    report = answer.report
    return {
        "member": answer.member,
        "receipt": answer.citation.id,
        "usage": report.worker.usage,
        "answer": None if report.code else answer.text,
        "vote": answer.vote,
        "code": report.code,
        "reason": report.reason,
    }
