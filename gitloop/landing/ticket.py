"""A request to land one branch, pinned to a commit."""

from gitloop.errors import UsageError, command, enter
from gitloop.execution import site
from gitloop.execution.site import HERE, LOCAL, Site
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.cli import scrubbed_environment
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.receipts.record import Approval, Review
from gitloop.records import Record, digest
from gitloop.tasks import record as tasks
from gitloop.tasks.record import Assignment, Task


class Ticket(Record, kw_only=True):
    kind: str = "ticket"
    name: str
    ref: str
    head: str
    target: str
    task: Task | None = None
    author: tuple[str, str] = ("", "")
    approver: tuple[str, str] | None = None
    granted: list[Approval] = []  # holds that a person has seen and approved
    reviewer: str | None = None  # that the caller asked for
    review: Review | None = None  # of `head`
    use_cache: bool = True
    keep: bool = False
    remote: str | None = None  # to push to
    site: Site = HERE
    call: str = ""  # the command that waits for it
    environment: str = ""

    @property
    def branch(self) -> str:
        """As `tasks.branch_of` gives it."""
        if self.name.startswith("refs/remotes/"):
            return self.ref
        return self.ref.removeprefix("refs/heads/").removeprefix("refs/remotes/")

    @property
    def assignment(self) -> Assignment | None:
        return self.task.assignment if self.task else None

    @property
    def options(self) -> list[str]:
        flags = {"--push": self.remote, "--keep": self.keep, "--no-cache": not self.use_cache}
        flags |= {f"--reviewer={self.reviewer}": self.reviewer, f"--target={self.target}": True}
        flags |= {f"--cluster={self.site.cluster}": self.site.cluster}
        return [flag for flag, is_set in flags.items() if is_set]

    def environment_here(self, repo: Repo) -> str:
        may_bring_config = self.approver or self.granted or (self.assignment and self.assignment.approved)
        return environment(repo, self.target, self.id, self.head if may_bring_config else None)

    def go_there(self, repo: Repo) -> str:
        """The command that steps into a worktree with this work."""
        for worktree in worktrees.using(repo, self.branch):
            return command("cd", worktree.path)
        if self.task:
            return enter("restore", self.name)
        return enter("start", tasks.nearest_name(self.name), "--from", self.branch)

    def land_command(self, repo: Repo, *options: str) -> str:
        usual = self.task.target if self.task else targets.default(repo)
        options += ("--cluster", self.site.cluster or LOCAL) if self.site.cluster != site.choose(repo).cluster else ()
        options += ("--push",) if self.remote else ()
        options += ("--reviewer", self.reviewer) if self.reviewer else ()
        return command(
            "git", "loop", "land", self.name, *options, *(() if self.target == usual else ("--target", self.target))
        )


def environment(repo: Repo, target: str, salt: str, head: str | None = None) -> str:
    """Equal for two processes if either may run the other's checks: the same PATH and declared variables.

    Those that `head` declares count too, since an approved change is judged by its own config.
    """
    policies = filter(None, (load.usable(repo, commit) for commit in (repo.branch(target), head) if commit))
    names = ["PATH", *(name for policy in policies for name in policy.config.declared_variables())]
    env = scrubbed_environment()
    return digest([salt, {name: env.get(name) for name in names}])


def pin(repo: Repo, name: str, target: str | None, cluster: str | None = None) -> Ticket:
    """`name` is a task, or else a local or remote-tracking branch."""
    ref = tasks.resolve(repo, name)
    if not ref:
        targets.choose(repo, target)  # an empty repository has a better explanation
        raise tasks.unknown_branch(repo, name)
    task, head = tasks.of_ref(repo, ref), repo.ref(ref)
    if not head:
        message = f"The branch of {name}, {ref.removeprefix('refs/heads/')}, is gone."
        raise UsageError("unknown-branch", message, command("git", "loop", "drop", name))
    onto = targets.choose(repo, target or (task.target if task else None))
    if ref == f"refs/heads/{onto}":
        raise UsageError("bad-usage", f"{onto} is the target. Name a task or another branch.", "git loop status")
    where = site.choose(repo, cluster, task.least_isolation if task else None)
    return Ticket(name=tasks.name_of(repo, ref), ref=ref, head=head, target=onto, task=task, site=where)


def name_here(repo: Repo, target: str | None) -> str:
    """The task or branch that the caller stands in."""
    here = worktrees.current(repo)
    for task in tasks.ready(repo):
        if here and (worktree := tasks.worktree_of(repo, task)) and worktree.git_dir == here.git_dir:
            return task.name
    if here and here.branch and here.branch != targets.choose(repo, target):
        return tasks.name_of(repo, f"refs/heads/{here.branch}")
    targets.choose(repo, target)
    raise UsageError("bad-usage", "Name a task or a branch, or run this in a task's worktree.", "git loop status")
