"""Several workers answer one question, and see each other's answers in later rounds."""

import json
from collections import Counter
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.redact import storable
from gitloop.policy.config import Council
from gitloop.process import forks
from gitloop.receipts.record import Citation, Claimed, Receipt
from gitloop.receipts.store import Receipts
from gitloop.workers import results
from gitloop.workers.briefing import fenced
from gitloop.workers.consult import Consulting
from gitloop.workers.order import Report

_LONGEST_ANSWER = 16_000


class Matter(NamedTuple):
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
        said = self.report.result
        text = said.get("answer") or said.get("summary") or self.report.message or ("" if said else self.report.tail)
        return (text if isinstance(text, str) else json.dumps(text, ensure_ascii=False))[:_LONGEST_ANSWER]


class Ruling(NamedTuple):
    answers: list[Answer]  # of the last round
    judge: Answer | None
    decision: str | None
    citation: Citation


def majority(votes: list[str | None]) -> str | None:
    """Strict, and of all members: one who gave no vote counts against. Pure."""
    return next((vote for vote, count in Counter(votes).items() if vote and 2 * count > len(votes)), None)


def vote_of(report: Report, matter: Matter) -> str | None:
    said = report.result.get(matter.key)
    if said is None and matter.key == "vote":  # a short answer is its own vote; a verdict is never guessed
        answer = str(report.result.get("answer") or report.message or report.tail).strip()
        said = answer if len(answer) <= 100 and "\n" not in answer else None
    vote = " ".join(str(said).split()).rstrip(".").casefold() if isinstance(said, str | int) and not report.code else ""
    return next((each for each in matter.choices if each.casefold() == vote), None) if matter.choices else vote or None


def hold(consulting: Consulting, name: str, council: Council, matter: Matter) -> Ruling:
    for each in filter(None, (*council.members, council.judge)):
        consulting.validate(each)
    every: list[Answer] = []
    answers: list[Answer] = []
    for number in range(1, council.rounds + 1):
        progress.say(f"round {number} of {council.rounds}: asking {', '.join(council.members)}")
        question = matter.question + _heard(answers, "The answers of the last round", "Keep yours, or change it.")
        asks = [
            partial(_ask, consulting, member, matter, question, number, len(council.members))
            for member in council.members
        ]
        reports = forks.gather(asks, consulting.repo.forget_handles)
        answers = [record(consulting, matter, number, report) for report in reports]
        every += answers
    judge, decision = None, None
    if council.judge and any(not each.report.code for each in answers):
        question = matter.question + _heard(
            answers, "The council's answers", "You are its judge. Weigh them, and decide."
        )
        judge = record(
            consulting,
            matter,
            council.rounds,
            _ask(consulting, council.judge, matter._replace(role="judge"), question, council.rounds),
        )
        decision = judge.vote if matter.choices or judge.report.code else judge.text or None
    elif council.synthesis == "vote":
        decision = majority([each.vote for each in answers])
    receipt = _receipt(consulting, matter, "council", name)
    receipt.strategy, receipt.cites = council.method, [each.citation for each in (*every, *filter(None, [judge]))]
    receipt.outcome, receipt.claimed = "decided" if decision else "undecided", Claimed(summary=decision)
    return Ruling(
        answers, judge, decision, Citation(receipt.id, Receipts(consulting.repo).write(receipt), name, council.rounds)
    )


def _ask(consulting: Consulting, member: str, matter: Matter, question: str, number: int, among: int = 1) -> Report:
    return consulting.ask(
        member, matter.role, matter.view or matter.commit, question, matter.form, {"GITLOOP_ROUND": str(number)}, among
    )


def _heard(answers: list[Answer], title: str, advice: str) -> str:
    def said(each: Answer) -> str:
        return json.dumps(each.report.result, ensure_ascii=False)[:_LONGEST_ANSWER] if each.report.result else each.text

    parts = [
        f"### {number}. {each.member}\n\n{fenced(said(each))}"
        for number, each in enumerate(answers, 1)
        if not each.report.code
    ]
    return "\n\n".join([f"\n## {title}", advice, *parts]) if parts else ""


def record(consulting: Consulting, matter: Matter, number: int, report: Report) -> Answer:
    """Write the receipt of one worker's answer."""
    member, vote = report.worker.name or "", vote_of(report, matter)
    receipt = _receipt(consulting, matter, "answer", member)
    receipt.worker, receipt.attempt = report.worker, number
    receipt.claimed = replace(results.claimed(report.result, report.message) or Claimed(), answer=report.result)
    receipt.outcome, receipt.code, receipt.reason = (
        "failed" if report.code else vote or "answered",
        report.code,
        report.reason or None,
    )
    answer = Answer(member, number, report, vote, Citation(receipt.id, "", member, number))
    receipt.claimed.summary = receipt.claimed.summary or (None if report.message else answer.text or None)
    return answer._replace(citation=replace(answer.citation, digest=Receipts(consulting.repo).write(receipt)))


def _receipt(consulting: Consulting, matter: Matter, kind: str, name: str) -> Receipt:
    commit = matter.commit
    where: dict[str, Any] = {"commit": commit, "tree": consulting.repo.tree(commit), "base": commit, "head": commit}
    return Receipt(kind=kind, name=name, target=consulting.target, intent=storable(matter.title)[:2000], **where)
