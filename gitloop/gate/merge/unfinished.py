"""Commits that say that they are not finished. They land as a part of another commit, and their messages don't."""

import re

from gitloop.gate.merge import trailers
from gitloop.git.repo import Repo

_FIXUP = re.compile(r"(?:(?:fixup|squash|amend)! +)+")
_WORDS = r"(?:wip|work in progress)"
_WIP_FORMS = (
    rf"{_WORDS}(?:$|[:!]|[.,;]+(?: |$)| [-\u2013\u2014] )",  # WIP; WIP: cart; wip!; WIP - cart
    rf"[\[(]{_WORDS}[\])]",  # [WIP] Cart
    r".*(?<!progress )[\[(]wip[\])]$",  # Cart (wip), but not: Limit work in progress (WIP)
    r"wip\([^)]*\):",  # wip(cart): totals
    rf"\w+(?:\([^)]*\))?: (?:{_WORDS}$|\[wip\])",  # feat: wip
    r"wip on (?:\S+|\(no branch\)): ",  # by `git stash`
    r"work in progress on \S+$",  # by a run
    r"--wip--",
)
_WIP = re.compile("|".join(_WIP_FORMS), re.IGNORECASE)
# As a whole message, such as "WIP 2" or "wip before lunch". A sentence about WIP is longer.
_BARE_WIP = re.compile(r"wip( \S+){1,3}", re.IGNORECASE)


def is_unfinished(message: str) -> bool:
    message = message.strip()
    subject = message.partition("\n")[0].strip()
    return bool(_FIXUP.match(subject) or _WIP.match(subject) or _BARE_WIP.fullmatch(trailers.split(message)[0]))


def finished(repo: Repo, work: list[str]) -> list[str]:
    return [commit for commit in work if not is_unfinished(repo.message(commit))]


def warnings(repo: Repo, copied: list[str]) -> list[str]:
    """Names every commit among these whose message doesn't land."""
    folded = [f'{commit[:7]} "{repo.subject(commit)}"' for commit in copied if is_unfinished(repo.message(commit))]
    return [f"unfinished commits are folded into others: {', '.join(folded)}"] if folded else []


def groups(repo: Repo, work: list[str], *, reorder: bool = True) -> list[list[str]]:
    """The commits that land as one, oldest first.

    A fixup joins the commit that it names, as with `git rebase --autosquash`, or else the one before it. Work in
    progress joins the commit that finishes it, or else the last one.
    """
    found: list[list[str]] = []
    waiting: list[str] = []
    for commit in work:
        subject = repo.subject(commit)
        named = _named_by(repo, commit, work) if reorder else None
        group = next((each for each in found if named in each), None)
        if group:
            group.append(commit)
        elif _FIXUP.match(subject) and found and not waiting:
            found[-1].append(commit)
        elif is_unfinished(repo.message(commit)):
            waiting.append(commit)
        else:
            found.append([*waiting, commit])
            waiting = []
    return [*found[:-1], [*(found[-1] if found else ()), *waiting]] if waiting else found


def _named_by(repo: Repo, fixup: str, work: list[str]) -> str | None:
    subject = repo.subject(fixup)
    prefix = _FIXUP.match(subject)
    if not prefix:
        return None
    name = subject[prefix.end() :]
    earlier = work[: work.index(fixup)]
    exact = (each for each in earlier if repo.subject(each) == name or (len(name) > 3 and each.startswith(name)))
    return next(exact, None) or next((each for each in earlier if repo.subject(each).startswith(name)), None)


def messages(repo: Repo, work: list[str]) -> dict[str, str]:
    """Those of the finished commits, with what `amend!` and `squash!` commits say of them."""
    found = {commit: repo.message(commit).strip() for commit in finished(repo, work)}
    for commit in work:
        subject, _, body = repo.message(commit).strip().partition("\n\n")
        if not body or not subject.startswith(("amend! ", "squash! ")) or is_unfinished(body):
            continue
        named = _named_by(repo, commit, work) or commit
        keeps_message = subject.startswith("squash! ") and named in found
        found[named] = _with_paragraph(found[named], body) if keeps_message else body
    return {commit: found[commit] for commit in work if commit in found}


def _with_paragraph(message: str, paragraph: str) -> str:
    text, kept = trailers.split(message)
    more, added = trailers.split(f"{text}\n\n{paragraph}")
    return "\n\n".join(filter(None, [more, "\n".join(dict.fromkeys([*kept, *added]))]))
