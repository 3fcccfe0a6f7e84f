"""What the ledger's reports say."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from gitloop.display import to_do
from gitloop.display.pages import Cell, Fact, Figure, Link, Look, Page, Table
from gitloop.display.text import counted
from gitloop.errors import listing
from gitloop.escapes.ledger.record import LABELS, Escape
from gitloop.escapes.origin.locate import Finding
from gitloop.escapes.reports.changes import LedgerChanges
from gitloop.escapes.reports.report import ENOUGH, Named, Report, ReportedEscape
from gitloop.receipts.record import Proof

_MEANINGS = LABELS | {
    "surface-excluded": "its audit had excluded the place",
    "surface-unseen": "its audit never saw the place",
    "unlabelled": "nobody has said",
    "gated": "its landing has a receipt",
    "unresolved": "its receipt is ambiguous or not fetched",
    "ungated": "it came in without a receipt",
    "proven": "a rule or a check now catches it",
    "lesson": "later workers are told of it",
    "waived": "it landed without its proof",
    "unguarded": "it landed without a test that fails without it",
    "history": "from history or a rollback; no proof yet",
    "unproven": "its proof is missing or broken",
    "untried": "no landing here has tried its proof as it is now",
    "check-failed": "a check failed",
    "conflict": "it conflicted with the target",
    "merges-branch": "it brought all of another long-lived branch along",
    "protected-path": "it changed files that control the checks",
    "tests-changed": "it weakened a test",
    "fix-undone": "it undid a fix",
    "proof-lost": "it took a fix's proof away",
    "surface-unclassified": "a place was left open",
    "escape-unproven": "a fix lacked its origin or proof",
    "outside-writes": "it left its allowed paths",
    "post-merge": "rolled back by a post-merge check",
}
_LOOKS: dict[str, Look] = {"proven": "good", "unproven": "bad", "waived": "warn", "untried": "warn"}
_ORIGIN = "origin"
_GUESSED = ("backfill", "inferred")
_AGES = {
    "under a day": 1,
    "1 to 6 days": 7,
    "1 to 4 weeks": 30,
    "1 to 5 months": 183,
    "6 to 11 months": 365,
    "1 to 2 years": 1096,
}


def whole(report: Report) -> Page:
    escapes = [entry for entry in report.records if not entry.record.is_exempt]
    guessed = sum(entry.record.source in _GUESSED and entry.record.label in LABELS for entry in escapes)
    labels = report.by_label if any(entry.record.label for entry in escapes) else {}
    tables = [
        _refused(report.refused),
        *to_do.tables(report),
        _proof_owed(report),
        _worth_a_rule(report),
        Table("The ledger", [], [], lines=_summary(report), figures=_figures(report)),
        _counts("By label", labels, f"{guessed:,} guessed from the shape of the fix" if guessed else ""),
        _time_to_fix(escapes),
        _by_path(report),
        _by_worker(report),
        _counts("By proof", report.by_proof),
        _counts("By link", report.by_link),
        _counts("What the gate caught", report.caught, "a change counts once for each reason", "the gate stopped it"),
        _flaky(report),
        _flaky_tests(report),
        _rules(report),
        _rollbacks(report),
        _origins(report),
        _records(report),
    ]
    return Page(f"Escapes on {report.target}", to_do.summary(report), to_do.figures(report), tables)


def _records(report: Report) -> Table:
    """Without the columns that would be empty."""
    header = ["record", "fixed", "label", "proof", "test", "fix"]
    rows = [_record_row(entry, report) for entry in report.records]
    kept = [at for at in range(len(header)) if any(row[at].text != "-" for row in rows)]
    return Table("Records", [header[at] for at in kept], [[row[at] for at in kept] for row in rows], "newest first")


def _figures(report: Report) -> list[Figure]:
    if not report.records:
        return []
    figures = [
        Figure(f"{report.escapes:,}", "escape" if report.escapes == 1 else "escapes"),
        Figure(f"{report.by_proof.get('proven', 0):,}", "proven"),
    ]
    if report.median_days is not None:
        figures.append(Figure(f"{report.median_days:,.0f}", "days to fix, median"))
    if report.rate is not None:
        figures.append(Figure(f"{report.rate:.1%}", f"of {counted(report.landings, 'landing')} let a bug in"))
        figures.append(Figure(f"{report.stopped:,}", "changes stopped by the gate"))
    return figures


def _proof_owed(report: Report) -> Table:
    listed = {each.record for each in report.could_come_back}
    rows = [
        [
            Cell(entry.record.id, "code", link=Link("record", entry.record.id)),
            _proof(entry.proof),
            _story(entry.record),
            Cell(entry.proof.reason),
        ]
        for entry in report.records
        if entry.proof.state in ("waived", "unproven") and entry.record.id not in listed
    ]
    return Table("Proof owed", ["record", "proof", "fix", "why"], rows)


def _bars(title: str, header: tuple[str, str], bars: Iterable[tuple[Cell, int, str]], note: str = "") -> Table:
    """Each bar has a name, a count and a remark."""
    rows = [[name, Cell(str(count)), Cell(remark)] for name, count, remark in bars]
    return Table(title, [*header, ""], rows, note, "bars")


def _counts(title: str, counts: dict[str, int], note: str = "", unknown: str = "") -> Table:
    """`unknown` is the remark on a name that has no meaning here, such as a new guard's code."""
    bars = ((Cell(name), count, _MEANINGS.get(name, unknown)) for name, count in counts.items())
    return _bars(title, ("", "count"), bars, note)


def _flaky(report: Report) -> Table:
    bars = ((Cell(name), each.flaky, f"of {counted(each.runs, 'run')}") for name, each in report.flaky.items())
    return _bars("Flaky checks", ("check", "flaky"), bars, "passed only on a retry")


def _flaky_tests(report: Report) -> Table:
    tests = report.flaky_tests
    bars = ((Cell(each.test, "code"), each.flaky, f"of {counted(each.runs, 'run')} of {each.check}") for each in tests)
    return _bars("Flaky tests", ("test", "flaky"), bars, "failed and passed on one tree")


def _by_path(report: Report) -> Table:
    missed = Counter(path for entry in report.records for path in entry.record.missed_paths)
    remarks = {path: f"missed by {count}" for path, count in missed.items()}
    bars = ((Cell(path, "code"), count, remarks.get(path, "")) for path, count in report.by_path.items())
    return _bars("By path", ("path", "count"), bars, "files that the fixes changed")


def _by_worker(report: Report) -> Table:
    bars = (
        (Cell(name), each.escapes, f"in {counted(each.landings, 'landing')}" if each.landings else "")
        for name, each in report.by_worker.items()
    )
    return _bars("By worker", ("worker", "count"), bars, "or author; whoever writes most will lead")


def _rollbacks(report: Report) -> Table:
    rows = [
        [_commit(each["commit"]), Cell(each["name"]), Cell(each["reason"] or "", link=Link("commit", each["rollback"]))]
        for each in report.rollbacks
    ]
    return Table("Rollbacks", ["landing", "name", "reason"], rows)


def _origins(report: Report) -> Table:
    let_in: dict[tuple[str, str], list[Escape]] = defaultdict(list)
    for entry in report.records:
        if entry.origin_landing and entry.record.origin == "escape":
            let_in[entry.origin_landing.commit, entry.origin_landing.name].append(entry.record)
    rows = [
        [
            _commit(commit)._replace(place=Link("origin", commit)),
            Cell(name),
            Cell(counted(len(records), "escape"), more=tuple(_escape_fact("escape", each) for each in records)),
        ]
        for (commit, name), records in let_in.items()
    ]
    return Table("Landings that let a bug in", ["landing", "name", "let in"], rows)


def _commit(commit: str) -> Cell:
    return Cell(commit[:7], "code", link=Link("commit", commit))


def _escape_fact(name: str, record: Escape) -> Fact:
    return Fact(name, record.summary or record.id, Link("record", record.id))


def _summary(report: Report) -> list[str]:
    others = [f"{count:,} {name}" for name, count in report.by_origin.items() if name not in ("escape", "unknown")]
    besides = f", besides {' and '.join(others)}" if others else ""
    lines = [f"{counted(report.escapes, 'escape')} recorded{besides}."]
    if not report.records:
        lines = ["Nothing is recorded yet. A fix that lands with a test is recorded by itself."]
    unlanded = sum(not entry.landed for entry in report.records)
    if unlanded:
        lines[0] += f" Not tracked on {report.target}: {counted(unlanded, 'record')}."
    if unknown := report.by_origin.get("unknown"):
        lines.append(f"The origin of {unknown:,} is unknown, which counts against no landing or worker.")
    if report.rate is not None:
        rate = f"{report.escaped_landings:,} of {counted(report.landings, 'landing')} let a bug in ({report.rate:.1%})"
        lines.append(f"{rate}; {len(report.rollbacks):,} rolled back.")
    if report.few_cases and report.records:
        lines.append(f"That is fewer than {ENOUGH} escapes: too few to show a pattern.")
    return lines


def _worth_a_rule(report: Report) -> Table:
    rows = [
        [Cell(path, "code"), Cell(str(len(ids))), Cell(f"git loop escape learn {ids[0]}", "code")]
        for path, ids in list(report.unguarded.items())[:5]
    ]
    return Table("Missed more than once", ["file", "times", "to draft a rule"], rows, "and no rule guards it yet")


def _time_to_fix(escapes: list[ReportedEscape]) -> Table:
    ages = [entry.days for entry in escapes if entry.days is not None]
    counts = Counter(next((name for name, limit in _AGES.items() if days < limit), "longer") for days in ages)
    rows = [[Cell(name), Cell(str(counts[name]))] for name in (*_AGES, "longer")] if len(counts) > 1 else []
    return Table("Time from bug to fix", ["", "count"], rows, "", "bars")


def _rules(report: Report) -> Table:
    sources = {entry.record.id: (_escape_fact("learned from", entry.record),) for entry in report.records}
    rows = [
        [
            Cell(use.rule.id, "code", place=Link("rule", use.rule.id)),
            *(Cell(str(count)) for count in (use.fires, use.hits, use.stops)),
            Cell(f"retire: {use.retire}", "warn") if use.retire else Cell("keep", "quiet"),
            Cell(use.says, more=sources.get(use.rule.escape or "", ())),
        ]
        for use in report.rules
    ]
    note = "a true hit is a landing that fired the rule and changed another of its places"
    return Table("Rules", ["rule", "fires", "true hits", "stops", "advice", "what it says"], rows, note)


def _record_row(entry: ReportedEscape, report: Report) -> list[Cell]:
    record = replace(entry.record, origin_tested=entry.origin_tested)
    story = _story(record, entry.days, origin=entry.origin_landing, fix=entry.fix)
    return [
        Cell(record.id, "code", place=Link("record", record.id)),
        Cell((record.fixed_at or record.at)[:10], "quiet"),
        _label(record),
        _proof(entry.proof),
        Cell(listing(record.tests, 1), "code") if record.tests else Cell("-", "quiet"),
        story._replace(more=(*story.more, *_proof_facts(entry, report))),
    ]


def _proof_facts(entry: ReportedEscape, report: Report) -> list[Fact]:
    """What guards against it, by name."""
    record = entry.record
    rules = (use for use in report.rules if use.rule.escape == record.id)
    facts = [Fact("its rule", use.says, Link("rule", use.rule.id)) for use in rules]
    if record.check:
        tests = listing((path for path in record.guarded if path not in record.paths and not record.tests), 3)
        is_told = entry.proof.state == "proven" and not record.tests  # or else its tests are a fact of their own
        text = (is_told and entry.proof.reason) or record.check
        landing = entry.proof_landing or entry.fix
        link = Link("commit", landing.commit) if landing else None
        facts.append(Fact("its check", f"{text} ({tests})" if tests else text, link))
    return facts


def _label(record: Escape) -> Cell:
    label = record.label or (record.origin if record.is_exempt else "-")
    is_guess = record.source in _GUESSED and label in LABELS
    return Cell(f"{label}?" if is_guess else label)


def _proof(proof: Proof | None) -> Cell:
    if not proof or proof.state == "exempt":
        return Cell("-", "quiet")
    return Cell(proof.state, _LOOKS.get(proof.state, "quiet"))


def _story(record: Escape, days: int | None = None, *, origin: Named | None = None, fix: Named | None = None) -> Cell:
    """`origin` is the landing that let it in."""
    facts = _facts(record, days, origin, fix or (Named(record.fix, "") if record.fix else None))
    return Cell(record.summary or "(no summary)", more=tuple(fact for fact in facts if fact.text))


def _facts(record: Escape, days: int | None, origin: Named | None, fix: Named | None) -> Iterator[Fact]:
    if record.of:
        earlier = f", {counted(days, 'day')} earlier" if days else ""
        yield Fact("brought in by", f"{record.of[:7]} {record.of_subject or ''}{earlier}", Link("commit", record.of))
        yield Fact(_ORIGIN, "tested" if record.origin_tested else "untested")
    elif not record.is_exempt:
        hint = f"; suspects, untested: {listing(each[:7] for each in record.suspects)}" if record.suspects else ""
        yield Fact("brought in by", f"unknown{hint}")
    if origin:
        yield Fact("landed as", ", by ".join(filter(None, [origin.name, record.worker])), Link("origin", origin.commit))
    if record.from_untested_hunk:
        yield Fact("came from", "a hunk that no check noticed when it landed")
    if fix:
        name = f"{fix.commit[:7]} {fix.name if fix.name != record.summary else ''}".strip()
        yield Fact("fixed in", f"{name} ({listing(record.paths, 3)})".removesuffix(" ()"), Link("commit", fix.commit))
    yield Fact("its tests" if record.tests[1:] else "its test", listing(record.tests))
    link = record.link
    if link and link.state != "ungated":
        yield Fact("receipt", (link.receipt if link.state == "gated" else link.reason) or "")
    if record.declared_label != record.label:
        yield Fact("declared as", record.declared_label or "")
    yield Fact("missed", listing(record.missed_paths, 4))
    yield Fact("reason", record.reason or "")
    if record.lesson != record.summary:
        yield Fact("lesson", record.lesson or "")
    yield Fact("known risks", "; ".join(record.risks))


def _refused(refused: dict[str, str]) -> Table:
    return Table(
        "Refused files", ["file", "why"], [[Cell(path, "code"), Cell(why, "bad")] for path, why in refused.items()]
    )


def of_range(changes: LedgerChanges) -> Page:
    proofs = [change.proof for change in changes.records if change.proof]
    failing = sum(proof.state == "unproven" for proof in proofs)
    waived = sum(proof.state == "waived" for proof in proofs)
    summary = [f"{counted(len(changes.records), 'record')} and {counted(len(changes.rules), 'rule')} differ."]
    if not changes.records and not changes.rules:
        summary = ["No record or rule is added, changed or removed."]
    if failing:
        summary.append(f"{counted(failing, 'proof')} {'does' if failing == 1 else 'do'} not hold.")
    if wrong := sum(bool(change.origin and change.origin.state == "wrong") for change in changes.records):
        summary.append(f"{counted(wrong, 'origin')} {'is' if wrong == 1 else 'are'} wrong.")
    if waived:
        summary.append(f"{counted(waived, 'proof')} {'is' if waived == 1 else 'are'} waived.")
    records = [
        [
            Cell(f"{change.status} ({listing(change.keys)})" if change.keys else change.status),
            Cell(change.record.id, "code"),
            _label(change.record),
            _story_in_range(change.record, change.landing),
            _origin(change.origin),
            _verdict(change.proof),
        ]
        for change in changes.records
    ]
    rules = [
        [
            Cell(change.status, "" if change.status == "added" else "warn"),
            Cell(change.rule.id, "code"),
            Cell(change.rule.escape or "-", "code"),
            Cell(change.says, "", (Fact("before", change.said),) if change.said else ()),
        ]
        for change in changes.rules
    ]
    touched = [
        [
            Cell(path, "code"),
            Cell(str(len(own))),
            Cell("; ".join(f"{each.summary} ({each.id[:8]})" for each in own[:3])),
        ]
        for path, own in sorted(changes.touched.items(), key=lambda pair: -len(pair[1]))
    ]
    tables = [
        _refused(changes.refused),
        Table("Records", ["change", "record", "label", "fix", "origin", "proof"], records),
        Table("Rules", ["change", "rule", "escape", "what it says"], rules),
        Table("Past escapes in these files", ["file", "escapes", "the latest"], touched),
    ]
    return Page(f"The ledger in {changes.base[:7]}..{changes.head[:7]}", summary, [], tables)


def _story_in_range(record: Escape, landing: str | None) -> Cell:
    """There, whether its origin is tested has a column of its own."""
    origin = Named((record.link and record.link.commit) or record.of, landing) if landing and record.of else None
    story = _story(record, origin=origin)
    return story._replace(more=tuple(fact for fact in story.more if fact.name != _ORIGIN))


def _origin(finding: Finding | None) -> Cell:
    if not finding:
        return Cell("-", "quiet")
    text = f"{finding.state}: {finding.reason}" if finding.reason else finding.state
    return Cell(text, "good" if finding.state == "tested" else "bad" if finding.state == "wrong" else "warn")


def _verdict(proof: Proof | None) -> Cell:
    cell = _proof(proof)
    said = {"proven": "holds", "unproven": "does not hold"}.get(cell.text, cell.text)
    return cell._replace(text=f"{said}: {proof.reason}" if proof and proof.reason else said)
