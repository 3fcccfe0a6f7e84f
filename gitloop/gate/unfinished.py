"""Commits that say that they are not finished. They land as a part of another commit, and their messages don't."""

import re

from gitloop.git.repo import Repo

_FIXUP = re.compile(r"(?:(?:fixup|squash|amend)! +)+")
_WIP = re.compile(
    r"(?:\w+(?:\([^)]*\))?: )?[\[(]?(?:wip(?![\w-]|\.\w)|work in progress(?! (?!on\b)\w))|--wip--|.*[\[(]wip[\])]$",
    re.IGNORECASE,
)


def is_unfinished(subject: str) -> bool:
    return bool(_FIXUP.match(subject) or _WIP.match(subject))


def finished(repo: Repo, work: list[str]) -> list[str]:
    return [commit for commit in work if not is_unfinished(repo.subject(commit))]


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
        elif is_unfinished(subject):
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
        if not body or not subject.startswith(("amend! ", "squash! ")) or is_unfinished(body.partition("\n")[0]):
            continue
        named = _named_by(repo, commit, work) or commit
        keeps_message = subject.startswith("squash! ") and named in found
        found[named] = _with_paragraph(found[named], body) if keeps_message else body
    return {commit: found[commit] for commit in work if commit in found}


def _with_paragraph(message: str, paragraph: str) -> str:
    text, trailers = split_trailers(message)
    more, others = split_trailers(f"\n\n{paragraph}")
    return "\n\n".join(filter(None, [text, more.strip(), "\n".join(dict.fromkeys([*trailers, *others]))]))


def split_trailers(message: str) -> tuple[str, list[str]]:
    """git reads trailers from the last paragraph alone."""
    text, gap, last = message.rpartition("\n\n")
    if gap and all(re.match(r"[\w-]+: |\s|\(cherry picked from ", line) for line in last.split("\n")):
        return text, re.split(r"\n(?=\S)", last)
    return message, []
