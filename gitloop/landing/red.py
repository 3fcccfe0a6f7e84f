"""A failure that plain git has left on the target. It is kept until the target is green."""

from msgspec.structs import replace

from gitloop.errors import command, enter
from gitloop.gate import codes, environment
from gitloop.gate.codes import Code
from gitloop.gate.result import Result, Suspect
from gitloop.git import target as targets
from gitloop.git.refs import Store
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.receipts.store import Receipts
from gitloop.records import Record, digest, new_id
from gitloop.tasks import markers
from gitloop.tasks import record as tasks


class Red(Record, kw_only=True):
    kind: str = "red"
    commit: str  # of the pull or the merge
    checked: str  # the commit on which it failed last
    check: str | None  # that failed. None if there is no verdict
    code: Code
    message: str
    output: str = ""
    log: str | None = None
    ours: list[Suspect] = []  # what each side of the pull had that the other lacked, likeliest first
    theirs: list[Suspect] = []
    tried: list[str] = []  # the conditions under which `checked` has been checked

    def without_private(self) -> "Red":
        """Why a check could not start may quote a program's output."""
        return replace(self, output="", log=None, message=self.message if self.check else "it could not be checked")


_STORE = Store("red", Red)
_KEY = "target"  # not its name, which may change


def stored(repo: Repo) -> Red | None:
    return _STORE.get(repo, _KEY) if repo.refs(_STORE.prefix) else None


def standing(repo: Repo, target: str) -> Red | None:
    """Unless a receipt shows that the target has passed since."""
    red = stored(repo)
    if not red or target != targets.default(repo):
        return None
    tip = targets.tip(repo, target)
    for receipt in (each.receipt for each in Receipts(repo).on(tip) if each.intact):
        passed = [check.name for check in receipt.checks if check.status == "passed"]
        is_green = passed and len(passed) == len(receipt.checks) and receipt.checked_tree == repo.tree(tip)
        if is_green and red.check in (None, *passed) and tip != red.checked:
            return None
    return red


def is_out_of_date(repo: Repo) -> bool:
    """Whether the target, its policy or the caller's environment is one that the failure has not been seen with."""
    red = stored(repo)
    target = targets.default(repo) if red and not repo.is_checking_caller else None
    tip = repo.branch(target) if target else None
    if not red or not target or not tip:
        return False
    return tip != red.checked or _conditions(repo, target, red) not in red.tried


def _conditions(repo: Repo, target: str, red: Red) -> str:
    return digest([load.current_hash(repo, target), environment.fingerprint(repo, target, red.id)])


def from_result(result: Result, commit: str) -> Red:
    """A check that failed stands for itself; anything else is no verdict."""
    failed = next((check.name for check in result.checks if check.status == "failed"), None)
    check = None if result.code == codes.CHECK_ERROR else failed
    return Red(
        id=new_id(),
        commit=commit,
        checked=commit,
        check=check,
        code=codes.CHECK_FAILED if check else result.code or codes.CHECK_ERROR,
        message=result.message,
        output=result.output,
        log=result.log,
    )


def keep(repo: Repo, target: str, red: Red, checked: str) -> None:
    tried = red.tried if checked == red.checked else []
    red = replace(red, checked=checked, tried=[*tried, _conditions(repo, target, red)])
    _STORE.put(repo, _KEY, red, keeps=red.commit)


def clear(repo: Repo) -> None:
    _STORE.delete(repo, _KEY)


def next_command(repo: Repo, target: str, red: Red) -> str:
    if red.code == codes.CHECK_ERROR:
        return "git loop doctor"
    name = f"repair-{red.commit[:7]}"
    task = tasks.find(repo, name)
    if task:
        worktree = markers.worktree_of(repo, task)
        return command("cd", worktree.path) if worktree else enter("restore", name)
    is_followed = targets.followed(repo, target) == repo.branch(target)
    return enter("start", name, *([] if is_followed else ["--from", f"refs/heads/{target}"]))
