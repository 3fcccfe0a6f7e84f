"""All worktrees share one stash, so a worker's `git stash pop` may take somebody else's entry."""

import re
from collections.abc import Sequence

from gitloop import files
from gitloop.errors import LoopError
from gitloop.git import reflogs, trees
from gitloop.git.reflogs import Position
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.runs.supervise.trace import STRAYED, Command

_TAKEN = "gitloop-stashes"  # in a worktree's git folder: the entries that its worker may have applied
_POSITION = re.compile(r"(?:(?:refs/)?stash@\{)?(\d{1,6})\}?|(?:refs/)?stash")


def read(repo: Repo) -> list[Position]:
    return reflogs.read(repo, "refs/stash")


def give_back(
    repo: Repo, worktree: Worktree, branch: str, before: list[Position], began: int, commands: Sequence[Command]
) -> str | None:
    """If the worker has used an entry that is not its own, store those that have gone, and say what happened."""
    used = [each for each in commands if each.name == "stash"]
    if not used:
        return None
    now = read(repo)
    theirs, theirs_now = ([each for each in entries if not _is_from(repo, each, branch)] for entries in (before, now))
    gone = [each for each in theirs if each.commit not in {entry.commit for entry in now}]
    own = len(before) - len(theirs)  # how many entries its commands have left it
    has_applied = has_cleared = False
    for each in used:
        verb = each.args[0] if each.args else "push"
        if verb in ("pop", "apply", "branch"):  # one that fails may have left a conflict
            named = each.operands[2 if verb == "branch" else 1 :]
            has_applied |= bool(each.succeeded or theirs_now) and _is_beyond(named, own, theirs)
        if not each.succeeded:
            continue
        if verb in ("pop", "drop", "branch"):
            own -= 1
        elif verb == "clear":
            own, has_cleared = min(own, 0), True
        elif verb == "store" or (each.writes and verb != "apply" and {"update-index", "apply"} & {*each.children}):
            own += 1  # with nothing to stash, git starts neither
    taken = len(now) - len(theirs_now) - own
    has_removed = taken > 0 or (has_cleared and bool(gone))
    if not has_removed and not has_applied:
        return None
    gone = _dropped_since(repo, branch, began, before) + gone if has_removed else []
    if worktree.exists:
        files.write_atomically(worktree.git_dir / _TAKEN, " ".join(each.commit for each in gone + theirs_now).encode())
    for entry in reversed(gone):
        repo.git.run("stash", "store", "-m", entry.action, entry.commit, shielded=True)
    back = ", ".join(entry.commit[:7] for entry in gone)
    return "its worker used a stash entry that is not its own" + (f" (the stash has {back} again)" if back else "")


def refuse_if_still_applied(repo: Repo, worktree: Worktree, start: str) -> None:
    """Before a later attempt commits what the worktree holds."""
    path = worktree.git_dir / _TAKEN
    if not path.exists():
        return
    edited = worktree.git.fields("diff", "-z", "--name-only", "--no-renames", start)
    edited += worktree.git.fields("ls-files", "-z", "-o", "--exclude-standard")
    for commit in filter(repo.is_commit, path.read_text().split()):
        base, _, *untracked = repo.parents(commit)
        for old, new in [(base, commit), *((trees.before(repo, each), each) for each in untracked)]:
            names = trees.changed_paths(repo, old, new)
            patch = repo.git.run("diff-tree", "-p", "--binary", "-U0", old, new).stdout
            undo = worktree.git.run("apply", "--reverse", "--check", "--unidiff-zero", input=patch, check=False)
            if undo.returncode == 0 and not {*names}.isdisjoint(edited):
                raise LoopError(
                    STRAYED, f"its worktree still holds the edits of the stash entry {commit[:7]}; take them out"
                )
    files.remove(path, within=worktree.git_dir)


def _is_from(repo: Repo, entry: Position, branch: str) -> bool:
    return repo.subject(entry.commit).startswith((f"WIP on {branch}: ", f"On {branch}: "))


def _is_beyond(named: list[str], own: int, theirs: list[Position]) -> bool:
    """Whether a command names an entry other than the worker's own, which are the newest."""
    position = _POSITION.fullmatch(named[0] if named else "0")
    return int(position[1] or 0) >= own if position else any(each.commit.startswith(named[0]) for each in theirs)


def _dropped_since(repo: Repo, branch: str, began: int, known: list[Position]) -> list[Position]:
    """Entries that came and went while the worker ran. Only a search of all objects finds them."""
    listed = repo.git.text("fsck", "--connectivity-only", "--no-progress", check=False)
    found = []
    for commit in {*re.findall(r"\b[0-9a-f]{40}$", listed, re.MULTILINE)} - {each.commit for each in known}:
        parents = repo.parents(commit) if repo.is_commit(commit) and repo.time(commit) >= began else []
        if len(parents) > 1 and repo.subject(parents[1]).startswith("index on "):
            found.append(Position(commit, repo.time(commit), repo.subject(commit)))
    return sorted((each for each in found if not _is_from(repo, each, branch)), key=lambda each: -each.time)
