"""An `update` that conflicts: leave the worktree as git's own merge would, so that `commit` and `--abort` work."""

import os

from gitloop.errors import listing
from gitloop.gate.merge.combine import Conflict, sides
from gitloop.gate.merge.commits import restoring_subject
from gitloop.git import advance, clearing, trees, worktree_files
from gitloop.git.advance import EditsInTheWay, Uncommitted
from gitloop.git.cli import Git, GitError, nul_joined
from gitloop.git.merge import merge_trees
from gitloop.git.repo import EMPTY, Repo
from gitloop.git.trees import FileDiff
from gitloop.git.worktrees import Worktree
from gitloop.process import signals
from gitloop.tasks import lineage, places
from gitloop.tasks.lineage import Lineage
from gitloop.tasks.places import Place


def begin(repo: Repo, place: Place, head: str, tip: str, history: Lineage) -> list[str]:
    """Returns warnings. Raises `EditsInTheWay` with nothing changed."""
    worktree = places.require_worktree(place)
    git = worktree.git.using("submodule.recurse=false", GIT_LITERAL_PATHSPECS="1")
    repo.identity()
    taken_in = [revert for revert in history.reverts if repo.contains(head, revert.commit)]
    history = history._replace(reverts=[revert for revert in history.reverts if revert not in taken_in])
    changes = trees.changes(repo, repo.merge_base(head, tip) or tip, tip)
    for revert in taken_in:
        changes += trees.changes(repo, revert.commit, trees.before(repo, revert.commit))
    work = Uncommitted.of(repo, worktree, head)
    # A merge follows renames, so it may also rewrite a file that the target has under another name.
    at_risk = {*(change.path for change in changes), *trees.changed_paths(repo, head, tip)}
    with signals.uninterrupted(), clearing.rewriting(repo, worktree, work.files, at_risk):
        warnings = _make_way(repo, worktree, git, head, work, changes)
        if not repo.contains(head, tip):
            _merge(repo, place, git, head, tip, history)
        for revert in taken_in:  # the task had merged the rollback, and has lost that work
            if worktree.operation:
                return [*warnings, "work that was rolled back is missing from it, until `git loop update` runs again"]
            _run(worktree, git, "revert", "--no-edit", revert.commit)
    return warnings


def _make_way(
    repo: Repo, worktree: Worktree, git: Git, head: str, work: Uncommitted, changes: list[FileDiff]
) -> list[str]:
    """git merges beside edits to other files, but not if they are staged: they would go into its commit."""
    advance.refuse_if_in_the_way(repo, worktree, work, changes)
    incoming = {change.path for change in changes}
    staged = trees.changed_paths(repo, head, work.staged)
    in_the_way = incoming & work.paths(repo, head)
    in_the_way |= set(staged).intersection(trees.changed_paths(repo, work.staged, work.files))
    if in_the_way:
        raise EditsInTheWay(sorted(in_the_way))
    if not staged:
        return []
    git.run("reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul", input=nul_joined(staged))
    return [f"its changes to {listing(staged)} are no longer staged, so that they stay out of the merge"]


def _merge(repo: Repo, place: Place, git: Git, head: str, tip: str, history: Lineage) -> None:
    worktree = places.require_worktree(place)
    target = place.target
    base, tree = _base_and_other_side(repo, git, head, tip, history)
    if not history.reverts and base == repo.merge_base(head, tip):
        name = target if repo.resolve(target) == tip else tip  # a tag may have that name
        _run(worktree, git, *advance.MERGE, "--no-ff", "--commit", "-m", f"Merge {target}", "--end-of-options", name)
        return
    other = tip
    if history.reverts:  # in a commit of its own, since the user may reword the merge
        message = lineage.with_trailers(restoring_subject(place.name), history.reverts)
        other = repo.commit(tree, [tip], message, repo.identity())
    # `git merge` can't be given a merge base. This is the step of it that can.
    (worktree.git_dir / "MERGE_MSG").write_bytes(os.fsencode(f"Merge {target}\n"))
    (worktree.git_dir / "MERGE_HEAD").write_text(f"{other}\n")
    git.run("update-index", "-q", "--refresh", check=False)
    labelled = git.using(**{f"GITHEAD_{other}": target})
    done = labelled.run("merge-recursive", base or EMPTY, "--", "HEAD", other, check=False, shielded=True)
    if done.returncode == 0:
        git.run("commit", "-q", "--no-edit")
    elif not worktree_files.unmerged(git):
        git.run("merge", "--quit")
        raise GitError("merge", done.stderr or done.stdout)


def _base_and_other_side(repo: Repo, git: Git, head: str, tip: str, history: Lineage) -> tuple[str | None, str]:
    """A merge base, and the target's tree. After a squash or a rollback, git's own would give a wrong result."""
    try:
        ours, _, shared = sides(repo, git, tip, head, history)
    except Conflict:
        # The target has since changed lines that were rolled back. So that work counts as the task's own again.
        base = repo.merge_base(head, tip) or tip
        for revert in history.reverts:
            base = repo.scratch_commit(
                merge_trees(repo, git, trees.before(repo, revert.patch), base, revert.patch).tree
            )
        return base, repo.tree(tip)
    return repo.merge_base(*(repo.scratch_commit(each, each, *shared) for each in (tip, head))), repo.tree(ours)


def _run(worktree: Worktree, git: Git, *arguments: str) -> None:
    """A conflict is no error here."""
    done = git.run(*arguments, check=False, shielded=True)
    if done.returncode and not worktree.operation:
        raise GitError(arguments[0], done.stderr or done.stdout)
