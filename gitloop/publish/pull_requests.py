"""Keep gitloop's part of a pull request up to date: a section of its description, and one comment."""

from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import LoopError
from gitloop.git.repo import Repo
from gitloop.publish.forges.choose import forge_of
from gitloop.publish.forges.interface import MOST_CHARACTERS, Comment, NotFound, PullRequest
from gitloop.publish.forges.rest import Forge
from gitloop.tasks import proposals
from gitloop.tasks.proposals import PROPOSALS, Proposal

_BEGIN = "<!-- gitloop: begin. This part is rewritten; write above or below it. -->"
_END = "<!-- gitloop: end -->"
_LEDGER = "<!-- gitloop: ledger -->"
_CUT = "\n\nThe rest is cut, to fit."
_QUICKLY = 5  # seconds


def description(section: str, present: str = "") -> str:
    """All that people have written stays."""
    before, has_begin, rest = present.partition(_BEGIN)
    _, has_end, after = rest.partition(_END)
    if not (has_begin and has_end):
        before = ""
        after = f"\n\n{present.replace(_BEGIN, '').replace(_END, '')}" if present else ""
    room = MOST_CHARACTERS - len(before + after)
    return f"{before}{_BEGIN}\n\n{_fitted(section, room)}\n\n{_END}{after}"


def _fitted(text: str, room: int) -> str:
    """Cut between lines, so that nothing which is escaped comes apart."""
    return text if len(text) <= room else text[: max(room, 0)].rpartition("\n")[0] + _CUT


def keep_comment(forge: Forge, number: int, text: str, *, is_news: bool) -> tuple[str, Comment | None]:
    """Without news, only a comment that is there already is brought up to date. Says what it did."""
    old = next((each for each in forge.own_comments(number) if each.text.startswith(_LEDGER)), None)
    text = f"{_LEDGER}\n\n{_fitted(text, MOST_CHARACTERS)}"
    if not old and not is_news:
        return "none", None
    if old and old.text == text:
        return "unchanged", old
    return "updated" if old else "posted", forge.comment(number, text, old)


def as_heard(proposal: Proposal, pull: PullRequest) -> Proposal:
    return replace(proposal, state=pull.state, number=pull.number, url=pull.url)


def refresh(repo: Repo) -> None:
    """Ask about those that were not merged. If the forge doesn't answer, what it said last stands."""
    forges: dict[str, Forge | None] = {}
    for proposal in PROPOSALS.all(repo).values():
        if not proposal.number or proposal.state == "merged":
            continue
        try:
            if proposal.remote not in forges:
                forges[proposal.remote] = forge_of(repo, proposal.remote, _QUICKLY)
            forge = forges[proposal.remote]
            heard = as_heard(proposal, forge.pull_request(proposal.number)) if forge else proposal
            if heard != proposal and proposals.pushed_as(repo, proposal.branch) == proposal:
                proposals.save(repo, heard)
        except NotFound as error:
            progress.say(f"The pull request of {proposal.name} is shown as it was last seen: {error.message}")
        except LoopError as error:
            progress.say(f"Pull requests are shown as they were last seen: {error.message}")
            return
