"""A change: a task or branch, pinned at one commit, that is asked to land."""

from enum import Enum, auto

from msgspec import Struct

from gitloop.errors import command, enter
from gitloop.execution import site
from gitloop.execution.site import HERE, LOCAL, Site
from gitloop.gate import environment
from gitloop.git import remote as remotes
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.receipts.record import Review, Via
from gitloop.records import Record
from gitloop.tasks import naming, places, prepare, verdicts
from gitloop.tasks.record import Assignment, Task


class Purpose(Enum):
    """What a candidate is built for."""

    LAND = auto()  # so its commits are the ones that stay
    CHECK = auto()
    PROPOSE = auto()  # its holds are left to whoever reviews the pull request


class Options(Struct, frozen=True, kw_only=True):
    """What the caller of `check` or `land` asked for. A new option goes here, in `pin` and in `Change.flags`."""

    target: str | None = None
    cluster: str | None = None
    reviewer: str | None = None
    approve: bool = False
    via: Via = "neither"  # where that approval comes from
    keep: bool = False
    is_named: bool = True  # not by `--all`
    push: bool = False
    use_cache: bool = True

    @classmethod
    def from_flags(cls, flags: list[str]) -> "Options":
        """From those that a verdict keeps, such as `--keep` or `--target=main`."""
        values = {name: value for name, _, value in (flag.partition("=") for flag in flags)}
        return cls(
            target=values.get("--target"),
            cluster=values.get("--cluster"),
            reviewer=values.get("--reviewer"),
            keep="--keep" in values,
            push="--push" in values,
            use_cache="--no-cache" not in values,
        )


class Change(Record, kw_only=True):
    """It is stored while it waits in the queue, so that another process can land it."""

    kind: str = "ticket"
    name: str
    ref: str
    head: str
    target: str
    task: Task | None = None
    author: tuple[str, str] = ("", "")
    review: Review | None = None  # of `head`

    # The caller's options, as they came out in the caller's repository and environment.
    approver: tuple[str, str] | None = None
    via: Via = "neither"
    reviewer: str | None = None
    use_cache: bool = True
    keep: bool = False
    is_named: bool = True
    remote: str | None = None  # to push to
    site: Site = HERE

    # Set when it is queued.
    call: str = ""  # the command that waits for it
    variables: dict[str, str] = {}  # digests of what its checks would see

    # Set in its candidate, for what follows the landing.
    rewritten: list[tuple[str, str]] = []  # its commits, each with the one that replaces it
    warnings: list[str] = []

    @property
    def branch(self) -> str:
        """As `lookup.branch_of` gives it."""
        if self.name.startswith("refs/remotes/"):
            return self.ref
        return self.ref.removeprefix("refs/heads/").removeprefix("refs/remotes/")

    @property
    def assignment(self) -> Assignment | None:
        return self.task.assignment if self.task else None

    def flags(self) -> dict[str, str | None]:
        """The options of `land` that ask for the same again, with their values. An approval is never repeated."""
        switches = {"--push": self.remote, "--keep": self.keep, "--no-cache": not self.use_cache}
        valued = {"--reviewer": self.reviewer, "--target": self.target, "--cluster": self.site.cluster}
        found: dict[str, str | None] = {flag: None for flag, is_set in switches.items() if is_set}
        return found | {flag: value for flag, value in valued.items() if value}

    def options(self) -> list[str]:
        """The same, as they are stored. `Options.from_flags` reads them."""
        return [flag if value is None else f"{flag}={value}" for flag, value in self.flags().items()]

    def land_command(self, repo: Repo) -> str:
        flags = self.flags()
        if not self._target_option(repo):
            del flags["--target"]
        if self.site.cluster == site.choose(repo).cluster:
            flags.pop("--cluster", None)
        else:
            flags["--cluster"] = self.site.cluster or LOCAL
        words = [word for pair in flags.items() for word in pair if word is not None]
        return command("git", "loop", "land", self.name, *words)

    def cd_command(self, repo: Repo) -> str:
        """The command that steps into a worktree with this work."""
        for worktree in worktrees.using(repo, self.branch):
            return command("cd", worktree.path)
        if self.task:
            return enter("restore", self.name)
        return enter("start", naming.nearest_name(self.name), "--from", self.branch)

    def update_command(self, repo: Repo) -> str:
        """The command that steps into a worktree with this work, and brings the target in."""
        return f"{self.cd_command(repo)} && {command('git', 'loop', 'update', *self._target_option(repo))}"

    def _target_option(self, repo: Repo) -> list[str]:
        usual = self.task.target if self.task else targets.default(repo)
        return [] if self.target == usual else ["--target", self.target]

    def repair_command(self, repo: Repo) -> str:
        """The same for the branch itself, whose reflog tells what to repair, and which must not stay as it is."""
        if self.task or worktrees.using(repo, self.branch):
            return self.update_command(repo)
        target = self._target_option(repo)
        local = self.ref.split("/", 3)[3] if self.ref.startswith("refs/remotes/") else self.branch
        update = command("git", "loop", "update", f"refs/heads/{local}", *target)
        return f"{command('git', 'loop', 'adopt', self.name, *target)} && {update}"

    def variables_here(self, repo: Repo) -> dict[str, str]:
        last = verdicts.of_branch(repo, self.branch)
        may_bring_config = self.approver or (last and last.approvals) or (self.assignment and self.assignment.approved)
        return environment.variables(repo, self.target, self.id, self.head if may_bring_config else None)

    def differing_variables(self, repo: Repo) -> list[str]:
        """Those in which this process differs from the caller. With none, it may run the caller's checks."""
        here = self.variables_here(repo)
        return sorted(name for name in here | self.variables if here.get(name) != self.variables.get(name))


def pin(repo: Repo, name: str, options: Options) -> Change:
    """`name` is a task, or else a local or remote-tracking branch, or a worktree."""
    place = places.named_branch(repo, name, options.target)
    task = place.task
    target = place.target
    head = places.head_of(repo, place)
    if task and place.worktree:
        prepare.link_outside(repo, task, place.worktree, head)
    return Change(
        name=place.name,
        ref=place.ref,
        head=head,
        target=target,
        task=task,
        approver=repo.identity() if options.approve else None,
        via=options.via,
        reviewer=options.reviewer,
        use_cache=options.use_cache,
        keep=options.keep,
        is_named=options.is_named,
        remote=remotes.choose(repo, target) if options.push else None,
        site=site.choose(repo, options.cluster, task.least_isolation if task else None),
    )
