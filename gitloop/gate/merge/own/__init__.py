"""Which of a branch's commits are its own.

A commit is not the branch's own if the branch has it from something that it was built on: the target as it once was
or as it is elsewhere, another target, or a parent. Such commits are left out. Only a parent's commits come along, and
only while that parent still waits to land with all of them.
"""

from gitloop.gate.merge.own import other_targets, parents, target
from gitloop.gate.merge.own.branch import Branch
from gitloop.gate.merge.own.other_targets import Merge
from gitloop.gate.merge.own.sources import FROM_A_PARENT, Own, Source, Why
from gitloop.gate.merge.own.target import without_purged
from gitloop.git.repo import Repo
from gitloop.tasks.record import Task

__all__ = ["FROM_A_PARENT", "Own", "Source", "Why", "trace", "without_purged"]


def trace(repo: Repo, ref: str, head: str, tip: str, onto: str, task: Task | None) -> Own:
    """`onto` is the target's name. Of two sources of a commit, the one that is added first counts."""
    branch = Branch(repo, ref, head, tip, onto, task)
    target.add_purged(branch)
    target.add_from_target(branch)
    is_long_lived = other_targets.is_long_lived(branch)
    merged_target = None
    for name in [] if is_long_lived else branch.other_targets:
        merge = other_targets.add_unless_merged(branch, name)
        if merge is not Merge.NONE:
            is_long_lived = True
            merged_target = name if merge is Merge.WITH_WORK else None
            break
    if task and not is_long_lived:
        branch.leave_out(Source(Why.LOST, task.target), branch.from_tasks_base())
    stack = parents.add_from_parents(branch)
    branch.leave_out_rebased_copies()
    return Own(
        history=branch.history._replace(reverts=stack.own_reverts, left_out=frozenset(branch.sources)),
        whole_history=branch.history,
        foreign={commit: branch.sources[commit] for commit in branch.ahead if commit in branch.sources},
        is_long_lived=is_long_lived,
        merged_target=merged_target,
        rolled_back=stack.rolled_back,
    )
