"""Several workers answer one question, and see each other's answers in later rounds."""

import json
from collections import Counter
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.run.redact import storable
from gitloop.policy.config import Council
from gitloop.process import forks
from gitloop.receipts.record import Citation, Claimed, Receipt
from gitloop.receipts.store import Receipts
from gitloop.workers import results
from gitloop.workers.briefing import fenced
from gitloop.workers.consult import Consulting, Question
from gitloop.workers.order import Report

_LONGEST_ANSWER = 16_000


class Answer(NamedTuple):
    member: str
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


def vote_of(report: Report, question: Question) -> str | None:
    if report.code:
        return None
    said = report.result.get(question.key)
    if said is None and question.key == "vote":  # a short answer is its own vote; a verdict is never guessed
        answer = str(report.result.get("answer") or report.message or report.tail).strip()
        said = answer if len(answer) <= 100 and "\n" not in answer else None
    vote = " ".join(str(said).split()).rstrip(".").casefold() if isinstance(said, str | int) else ""
    if question.choices:
        return next((each for each in question.choices if each.casefold() == vote), None)
    return vote or None


def hold(consulting: Consulting, name: str, council: Council, question: Question) -> Ruling:
    for each in filter(None, (*council.members, council.judge)):
        consulting.validate(each)
    every: list[Answer] = []
    answers: list[Answer] = []
    for number in range(1, council.rounds + 1):
        progress.say(f"round {number} of {council.rounds}: asking {', '.join(council.members)}")
        asked = _with_answers(question, answers, "The answers of the last round", "Keep yours, or change it.")
        variables = {"GITLOOP_ROUND": str(number)}
        asks = [partial(consulting.ask, member, asked, variables, len(council.members)) for member in council.members]
        reports = forks.gather(asks, consulting.repo.forget_handles)
        answers = [record(consulting, question, number, report) for report in reports]
        every += answers
    judge = None
    decision = None
    if council.judge and any(not each.report.code for each in answers):
        asked = _with_answers(question, answers, "The council's answers", "You are its judge. Weigh them, and decide.")
        report = consulting.ask(council.judge, asked._replace(role="judge"), {"GITLOOP_ROUND": str(council.rounds)})
        judge = record(consulting, question, council.rounds, report)
        every.append(judge)
        decision = judge.vote if question.choices or judge.report.code else judge.text or None
    elif council.synthesis == "vote":
        decision = majority([each.vote for each in answers])
    receipt = Receipt(
        kind="council",
        name=name,
        strategy=council.method,
        claimed=Claimed(summary=decision),
        cites=[each.citation for each in every],
        outcome="decided" if decision else "undecided",
        **_subject(consulting, question),
    )
    citation = Citation(receipt.id, Receipts(consulting.repo).write(receipt), name, council.rounds)
    return Ruling(answers, judge, decision, citation)


def _with_answers(question: Question, answers: list[Answer], title: str, advice: str) -> Question:
    def said(each: Answer) -> str:
        return json.dumps(each.report.result, ensure_ascii=False)[:_LONGEST_ANSWER] if each.report.result else each.text

    parts = [
        f"### {number}. {each.member}\n\n{fenced(said(each))}"
        for number, each in enumerate(answers, 1)
        if not each.report.code
    ]
    quoted = "\n\n".join([f"\n## {title}", advice, *parts]) if parts else ""
    return question._replace(text=question.text + quoted)


def record(consulting: Consulting, question: Question, number: int, report: Report) -> Answer:
    """Write the receipt of one worker's answer."""
    member = report.worker.name or ""
    vote = vote_of(report, question)
    claimed = replace(results.claimed(report.result, report.message) or Claimed(), answer=report.result)
    if not claimed.summary and not report.message:
        claimed.summary = _text_of(report) or None
    receipt = Receipt(
        kind="answer",
        name=member,
        worker=report.worker,
        claimed=claimed,
        attempt=number,
        outcome="failed" if report.code else vote or "answered",
        code=report.code,
        reason=report.reason or None,
        **_subject(consulting, question),
    )
    citation = Citation(receipt.id, Receipts(consulting.repo).write(receipt), member, number)
    return Answer(member, report, vote, citation)


def _subject(consulting: Consulting, question: Question) -> dict[str, Any]:
    """The fields of a receipt that say what was asked about."""
    commit = question.commit
    place = {"commit": commit, "base": commit, "head": commit, "tree": consulting.repo.tree(commit)}
    return place | {"target": consulting.target, "intent": storable(question.title)[:2000]}
