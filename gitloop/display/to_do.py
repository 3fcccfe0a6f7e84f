"""How the ledger's report opens: what to do, each with its command."""

from collections import Counter

from gitloop.display.pages import Cell, Figure, Link, Table
from gitloop.display.text import counted
from gitloop.errors import listing
from gitloop.escapes.reports.report import Report
from gitloop.escapes.reports.to_do import FIND, PLAN, FixedFile, OpenFix


def summary(report: Report) -> list[str]:
    if not report.fixes:
        return ["No fix is recorded, and no recent commit says that it fixes a bug."]
    unguarded = len(report.unguarded_fixes)
    fixes = counted(report.fixes, "fix", "fixes")
    lines = [f"Unguarded: {unguarded:,} of {fixes} since {report.fixes_since}."]
    if report.could_come_back:
        lines.insert(0, f"{counted(len(report.could_come_back), 'bug')} could come back.")
    return lines


def figures(report: Report) -> list[Figure]:
    if not report.fixes:
        return []
    count = len(report.could_come_back)
    return [
        Figure(f"{count:,}" if count or report.replayed else "?", "could come back"),
        Figure(f"{len(report.unguarded_fixes):,}", "unguarded"),
        Figure(f"{report.fixes:,}", f"fixed since {report.fixes_since}"),
    ]


def first_step(report: Report) -> list[str]:
    if report.could_come_back:
        return [report.could_come_back[0].next]
    return [FIND] if report.replayed < report.fixes else []


def tables(report: Report) -> list[Table]:
    return (
        [_could_come_back(report), _unguarded(report), _clusters(report.clusters), _trend(report)]
        if report.fixes
        else []
    )


def _could_come_back(report: Report) -> Table:
    rows = [[*_cells(each), Cell(each.why, "bad")] for each in report.could_come_back]
    lost = [each.next for each in report.could_come_back if each.had_proof]
    lines = [f"To see whether a recorded one is back: `{lost[0]}`"] if lost else []
    if len(lost) < len(rows):
        lines.append(f"To make a task of each test that is missing: `{PLAN}`")
        if untried := report.fixes - report.replayed:
            lines.append(f"No replay has tried {untried:,} of the {report.fixes:,} fixes. To try more: `{FIND}`")
    elif not report.replayed:
        lines.append(f"No replay has tried the past fixes yet. To find out: `{FIND}`")
    elif not rows:
        lines.append(f"None of the {report.replayed:,} that were replayed. To try more: `{FIND}`")
    return Table("Bugs that could come back", ["fix", "fixed", "summary", "why"], rows, lines=lines, is_folded=True)


def _unguarded(report: Report) -> Table:
    above = {(each.fix, each.record) for each in report.could_come_back}
    rest = [each for each in report.unguarded_fixes if (each.fix, each.record) not in above]
    times_fixed = Counter({each.path: each.fixes for each in report.clusters})
    files = (sorted(each.paths, key=lambda path: -times_fixed[path]) for each in rest)
    rows = [[*_cells(each), Cell(listing(paths, 1), "code")] for each, paths in zip(rest, files, strict=True)]
    note = "they came without a test"
    if len(rest) < len(report.unguarded_fixes):
        note += f", as did {len(report.unguarded_fixes) - len(rest):,} of those above"
    untried = [each.next for each in rest if not each.is_stale]
    lines = [f"To see whether a check catches one all the same: `{untried[0]}`"] if untried else []
    return Table("Unguarded fixes", ["fix", "fixed", "summary", "files"], rows, note, lines=lines, is_folded=True)


def _cells(each: OpenFix) -> list[Cell]:
    return [
        Cell(each.fix[:7], "code", link=Link("commit", each.fix)) if each.fix else Cell("-", "quiet"),
        Cell(each.at[:10], "quiet"),
        Cell(each.summary or "(no summary)", link=Link("record", each.record) if each.record else None),
    ]


def _clusters(files: list[FixedFile]) -> Table:
    rows = []
    for each in files:
        counts = {"unguarded": each.unguarded, "could come back": each.could_come_back}
        remark = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        rows.append([Cell(each.path, "code"), Cell(str(each.fixes), part=each.unguarded), Cell(remark)])
    lines = ["To find what else can break there unnoticed: `git loop probe`"] if rows else []
    legend = ("with a test", "unguarded")
    return Table("Where fixes cluster", ["file", "fixes", ""], rows, "", "bars", legend=legend, lines=lines)


def _trend(report: Report) -> Table:
    periods = report.trend if len(report.trend) > 1 else []
    rows = [
        [
            Cell(each.period),
            Cell(str(each.with_test + each.without_test), part=each.without_test),
            Cell(f"{each.without_test:,} without a test" if each.without_test else ""),
        ]
        for each in periods
    ]
    return Table("Fixes over time", ["", "fixes", ""], rows, "", "columns", legend=("with a test", "without a test"))
