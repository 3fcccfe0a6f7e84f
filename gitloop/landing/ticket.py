"""A request to land one branch, pinned to a commit."""

from gitloop.errors import UsageError, command, enter, listing
from gitloop.execution import site
from gitloop.execution.site import HERE, LOCAL, Site
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.cli import scrubbed_environment
from gitloop.git.repo import Repo
from gitloop.landing.result import refuse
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
    task = tasks.find(repo, name)
    choices = [f"refs/heads/{task.branch}"] if task else [f"refs/heads/{name}", f"refs/remotes/{name}"]
    if not task and name.startswith(("refs/heads/", "refs/remotes/")):
        choices.append(name)
    for ref in choices:
        if head := repo.ref(ref):
            onto = targets.choose(repo, target or (task.target if task else None))
            if ref == f"refs/heads/{onto}":
                raise UsageError(
                    "bad-usage", f"{onto} is the target. Name a task or another branch.", "git loop status"
                )
            where = site.choose(repo, cluster, task.least_isolation if task else None)
            return Ticket(name=task.name if task else name, ref=ref, head=head, target=onto, task=task, site=where)
    if task:
        raise UsageError(
            "unknown-branch", f"The branch of {name}, {task.branch}, is gone.", command("git", "loop", "drop", name)
        )
    targets.choose(repo, target)  # an empty repository has a better explanation
    raise tasks.unknown_branch(repo, name)


def name_here(repo: Repo, target: str | None) -> str:
    """The task or branch that the caller stands in."""
    here = worktrees.current(repo)
    for task in tasks.ready(repo):
        if here and (worktree := tasks.worktree_of(repo, task)) and worktree.git_dir == here.git_dir:
            return task.name
    if here and here.branch and here.branch != targets.choose(repo, target):
        return f"refs/heads/{here.branch}" if tasks.find(repo, here.branch) else here.branch
    targets.choose(repo, target)
    raise UsageError("bad-usage", "Name a task or a branch, or run this in a task's worktree.", "git loop status")


def refuse_if_uncommitted(repo: Repo, ticket: Ticket) -> None:
    worktree = tasks.worktree_of(repo, ticket.task) if ticket.task else None
    if not ticket.task or not worktree:
        return
    there = command("cd", worktree.path)
    if worktree.operation:
        message = f"a {worktree.operation} is unfinished in its worktree"
        refusal = refuse("rejected", "uncommitted", message, worktrees.uncommitted(worktree))
        way = "git status"
    elif worktree.branch != ticket.branch:
        refusal = refuse("rejected", "uncommitted", f"its worktree is not on {ticket.branch}")
        ahead = worktree.git.succeeds("merge-base", "--is-ancestor", ticket.head, "HEAD")
        way = command("git", "switch", *(["-C"] if ahead else []), ticket.branch)
    elif names := worktrees.uncommitted(worktree):
        refusal = refuse("rejected", "uncommitted", f"its worktree has uncommitted changes: {listing(names)}", names)
        way = f"git add -A && {command('git', 'commit', '-m', ticket.task.intent or ticket.name)}"
    else:
        return
    refusal.result.next = [f"{there} && {way}"]
    raise refusal
