"""Several workers answer one question, and see each other's answers in later rounds."""

import json
from collections import Counter
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.run.redact import storable
from gitloop.policy.config import Council
from gitloop.process import forks
from gitloop.receipts import kinds
from gitloop.receipts.record import Citation, Claimed
from gitloop.receipts.store import Receipts
from gitloop.workers import results
from gitloop.workers.briefing import fenced
from gitloop.workers.consult import Consulting
from gitloop.workers.order import Report

_LONGEST_ANSWER = 16_000


class Question(NamedTuple):
    """A question about a commit, and the form that its answers must have."""

    commit: str
    title: str
    question: str
    form: str
    key: str  # of the answer, the one that is voted on
    choices: tuple[str, ...] = ()
    role: str = "member"
    view: str | None = None  # what to check out, if not `commit`


class Answer(NamedTuple):
    member: str
    round: int
    report: Report
    vote: str | None
    citation: Citation

    @property
    def text(self) -> str:
        return _text_of(self.report)


def _text_of(report: Report) -> str:
    if report.result:
        text = report.result.get("answer") or report.result.get("summary") or report.message or ""
    else:
        text = report.message or report.tail
    if not isinstance(text, str):
        text = json.dumps(text, ensure_ascii=False)
    return text[:_LONGEST_ANSWER]


class Ruling(NamedTuple):
    answers: list[Answer]  # of the last round
    judge: Answer | None
    decision: str | None
    citation: Citation


def majority(votes: list[str | None]) -> str | None:
    """Strict, and of all members: one who gave no vote counts against. Pure."""
    return next((vote for vote, count in Counter(votes).items() if vote and 2 * count > len(votes)), None)


def vote_of(report: Report, matter: Question) -> str | None:
    if report.code:
        return None
    said = report.result.get(matter.key)
    if said is None and matter.key == "vote":  # a short answer is its own vote; a verdict is never guessed
        answer = str(report.result.get("answer") or report.message or report.tail).strip()
        said = answer if len(answer) <= 100 and "\n" not in answer else None
    vote = " ".join(str(said).split()).rstrip(".").casefold() if isinstance(said, str | int) else ""
    if matter.choices:
        return next((each for each in matter.choices if each.casefold() == vote), None)
    return vote or None


def hold(consulting: Consulting, name: str, council: Council, matter: Question) -> Ruling:
    for each in filter(None, (*council.members, council.judge)):
        consulting.validate(each)
    every: list[Answer] = []
    answers: list[Answer] = []
    for number in range(1, council.rounds + 1):
        progress.say(f"round {number} of {council.rounds}: asking {', '.join(council.members)}")
        heard = _quoted(answers, "The answers of the last round", "Keep yours, or change it.")
        question = matter.question + heard
        asks = [
            partial(_ask, consulting, member, matter, question, number, len(council.members))
            for member in council.members
        ]
        reports = forks.gather(asks, consulting.repo.forget_handles)
        answers = [record(consulting, matter, number, report) for report in reports]
        every += answers
    judge = None
    decision = None
    if council.judge and any(not each.report.code for each in answers):
        heard = _quoted(answers, "The council's answers", "You are its judge. Weigh them, and decide.")
        report = _ask(consulting, council.judge, matter._replace(role="judge"), matter.question + heard, council.rounds)
        judge = record(consulting, matter, council.rounds, report)
        every.append(judge)
        decision = judge.vote if matter.choices or judge.report.code else judge.text or None
    elif council.synthesis == "vote":
        decision = majority([each.vote for each in answers])
    return Ruling(answers, judge, decision, _record_decision(consulting, name, council, matter, every, decision))


def _record_decision(
    consulting: Consulting, name: str, council: Council, matter: Question, answers: list[Answer], decision: str | None
) -> Citation:
    receipt = kinds.Council(
        name=name,
        target=consulting.target,
        commit=matter.commit,
        tree=consulting.repo.tree(matter.commit),
        base=matter.commit,
        head=matter.commit,
        intent=_intent(matter),
        strategy=council.method,
        claimed=Claimed(summary=decision),
        cites=[each.citation for each in answers],
        outcome="decided" if decision else "undecided",
    ).receipt()
    return Citation(receipt.id, Receipts(consulting.repo).write(receipt), name, council.rounds)


def _ask(consulting: Consulting, member: str, matter: Question, question: str, number: int, among: int = 1) -> Report:
    return consulting.ask(
        member, matter.role, matter.view or matter.commit, question, matter.form, {"GITLOOP_ROUND": str(number)}, among
    )


def _quoted(answers: list[Answer], title: str, advice: str) -> str:
    def said(each: Answer) -> str:
        return json.dumps(each.report.result, ensure_ascii=False)[:_LONGEST_ANSWER] if each.report.result else each.text

    parts = [
        f"### {number}. {each.member}\n\n{fenced(said(each))}"
        for number, each in enumerate(answers, 1)
        if not each.report.code
    ]
    return "\n\n".join([f"\n## {title}", advice, *parts]) if parts else ""


def record(consulting: Consulting, matter: Question, number: int, report: Report) -> Answer:
    """Write the receipt of one worker's answer."""
    member = report.worker.name or ""
    vote = vote_of(report, matter)
    claimed = replace(results.claimed(report.result, report.message) or Claimed(), answer=report.result)
    if not claimed.summary:
        claimed.summary = None if report.message else _text_of(report) or None
    receipt = kinds.Answer(
        name=member,
        target=consulting.target,
        commit=matter.commit,
        tree=consulting.repo.tree(matter.commit),
        base=matter.commit,
        head=matter.commit,
        intent=_intent(matter),
        worker=report.worker,
        claimed=claimed,
        attempt=number,
        outcome="failed" if report.code else vote or "answered",
        code=report.code,
        reason=report.reason or None,
    ).receipt()
    citation = Citation(receipt.id, Receipts(consulting.repo).write(receipt), member, number)
    return Answer(member, number, report, vote, citation)


def _intent(matter: Question) -> str:
    return storable(matter.title)[:2000]
