"""A page of figures and tables, as text, Markdown or HTML. Whatever a cell holds stays text in each."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from gitloop.display.text import aligned, one_line, printable

if TYPE_CHECKING:
    from jinja2 import Environment

Look = Literal["code", "good", "bad", "warn", "quiet", ""]
_MOST_ROWS = 10
_AROUND_CODE = re.compile(r"`([^`]+)`")


class Link(NamedTuple):
    """Each kind of page decides where it leads."""

    kind: Literal["record", "rule", "origin", "commit"]  # an origin is a landing that has a row on the page
    id: str

    @property
    def anchor(self) -> str:
        return f"{self.kind}-{self.id}"


class Fact(NamedTuple):
    name: str
    text: str
    link: Link | None = None


class Cell(NamedTuple):
    text: str
    kind: Look = ""
    more: tuple[Fact, ...] = ()  # details, for the formats that have room
    link: Link | None = None
    place: Link | None = None  # the links that lead here
    part: int = 0  # of a count: how much of it a chart marks


class Figure(NamedTuple):
    value: str
    name: str


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Cell]]
    note: str = ""
    chart: Literal["bars", "columns", ""] = ""  # of the second column, which is then a count
    left_out: int = 0
    legend: tuple[str, ...] = ()  # what a chart draws plain, and what it marks
    lines: Sequence[str] = ()  # sentences below the rows
    figures: Sequence[Figure] = ()
    is_folded: bool = False  # on a screen, only its first rows show at once

    @property
    def is_empty(self) -> bool:
        return not self.rows and not self.lines


class Page(NamedTuple):
    title: str
    summary: list[str]
    figures: list[Figure]
    tables: list[Table]

    def shortened(self) -> "Page":
        def short(table: Table) -> Table:
            rows = table.rows[-_MOST_ROWS:] if table.chart == "columns" else table.rows[:_MOST_ROWS]
            return table._replace(rows=rows, left_out=len(table.rows) - len(rows))

        return self._replace(tables=list(map(short, self.tables)))


def as_text(page: Page) -> str:
    lines = [page.title, *page.summary]
    for table in page.tables:
        if table.is_empty:
            continue
        rows = [] if table.chart or not table.rows else [table.header]
        rows += [[one_line(cell.text, 240 if cell is row[-1] else 70) for cell in row] for row in table.rows]
        title = f"{table.title} ({table.note})" if table.note else table.title
        lines += ["", title, *(f"  {row}" for row in aligned(rows))]
        if table.left_out:
            which = "earlier" if table.chart == "columns" else "more"
            lines.append(f"  and {table.left_out:,} {which} (--all lists them)")
        lines += (f"  {line}" for line in table.lines)
    return "\n".join(lines)


def as_markdown(page: Page) -> str:
    blocks = [f"### {escaped(page.title)}", *map(_markdown_line, page.summary)]
    for table in page.tables:
        if table.is_empty:
            continue
        blocks.append(f"#### {table.title}")
        if table.note:
            blocks.append(f"{table.note[:1].upper()}{table.note[1:]}.")
        rows = [table.header, ["---"] * len(table.header), *(list(map(_markdown_cell, row)) for row in table.rows)]
        if table.rows:
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        if table.left_out:
            blocks.append(f"And {table.left_out:,} more.")
        blocks += map(_markdown_line, table.lines)
    return "\n\n".join(blocks)


def _markdown_line(line: str) -> str:
    """Text in backticks is code."""
    parts = _AROUND_CODE.split(line)
    cells = (Cell(part, "code" if number % 2 else "") for number, part in enumerate(parts) if part.strip())
    return re.sub(r"(?<=`) (?=[.,])", "", " ".join(map(_markdown_cell, cells)))


def _markdown_cell(cell: Cell) -> str:
    text = f"`{cell.text}`" if cell.kind == "code" and re.fullmatch(r"[\w./ -]+", cell.text) else escaped(cell.text)
    text = f"**{text}**" if cell.kind == "bad" else text
    return "<br>".join([text, *(f"{name}: {escaped(value)}" for name, value, _ in cell.more)])


def escaped(text: str) -> str:
    """For Markdown, as one line."""
    text = re.sub(r"[\\`*_\[\]|~$!]|^[-+=#]|(?<=\d)[.)](?= )", r"\\\g<0>", printable(" ".join(text.split())))
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # A forge makes mentions, references, emoji and links of these even when they are escaped.
    return re.sub(r"[@#:!](?=\S)|(?<=www)(?=\.)|(?<=\bGH)(?=-\d)", r"\g<0>&#8203;", text, flags=re.IGNORECASE)


def templates(*packages: str) -> "Environment":
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

    loader = ChoiceLoader([PackageLoader(package) for package in (*packages, "gitloop.display")])
    made = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    made.filters["around_code"] = _AROUND_CODE.split
    return made


def as_html_part(page: Page, url: Callable[[Link], str]) -> str:
    """Its figures and tables. Where `url` gives nothing, there is no link."""
    return templates().get_template("report.html").render(page=page, url=url)


def as_html(page: Page, source: str, forge: str | None) -> str:
    """`source` names the repository, the commit and the date. `forge` is the address of the project's page."""
    places = {cell.place for table in page.tables for row in table.rows for cell in row}

    def url(link: Link) -> str:
        if link in places:
            return f"#{link.anchor}"
        return f"{forge}/commit/{link.id}" if forge and link.kind in ("commit", "origin") else ""

    html = templates().get_template("page.html").render(page=page, source=source, url=url)
    return printable(html).encode("ascii", errors="xmlcharrefreplace").decode()  # whatever the terminal's encoding
