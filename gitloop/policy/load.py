"""The policy: the config and rules as a commit holds them."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from gitloop.errors import UsageError, did_you_mean, edit
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import document, first_config
from gitloop.policy.config import CONFIG as CONFIG
from gitloop.policy.config import EDIT_CONFIG as EDIT_CONFIG
from gitloop.policy.config import Check, Config
from gitloop.records import digest

RULES = ".gitloop/rules/"
ESCAPES = ".gitloop/escapes/"
LEDGER = (ESCAPES, RULES)
# For what only a higher layer can tell of a config, so that `parse` stays the one judge. Each raises `Invalid`.
VALIDATORS: list[Callable[[Config], None]] = []


class Policy(NamedTuple):
    config: Config
    hash: str
    is_local: bool = False  # its config is this clone's own, from `init --local`

    @property
    def source(self) -> Literal["committed", "local"]:
        return "local" if self.is_local else "committed"


class BadConfig(UsageError):
    def __init__(self, file: str, cause: str, way: str = EDIT_CONFIG) -> None:
        super().__init__("bad-config", f"{file}: {cause}", way)


def parse(data: bytes, file: str = CONFIG, way: str = EDIT_CONFIG) -> Config:
    """`file` and the `way` to edit it are for errors."""
    try:
        table = document.parse_toml(data)
        document.refuse_if_newer(table, "version")
        config = document.convert(table, Config)
        for validate in VALIDATORS:
            validate(config)
        return config
    except document.Invalid as error:
        raise BadConfig(file, str(error), way) from None


def local_path(repo: Repo) -> Path:
    """Outside `.git/gitloop/`, which may be deleted."""
    return repo.common / "gitloop-config.toml"


def read(repo: Repo, tree: str, where: str) -> Policy | None:
    """The policy for a commit or tree: its own, or else this clone's. `where` says which commit, for errors."""
    return committed(repo, tree, where) or _local(repo, tree)


def _local(repo: Repo, tree: str) -> Policy | None:
    path = local_path(repo)
    if not path.is_file():
        return None
    data = path.read_bytes()
    config = parse(data, str(path), edit(path))
    rules = {name: entry.oid for name, entry in trees.entries(repo, tree, RULES).items()}
    return Policy(config, digest(rules | {"local": hashlib.sha256(data).hexdigest()}), is_local=True)


def is_local(repo: Repo, target: str | None) -> bool:
    """Whether this clone's own config is the one that counts."""
    tip = repo.branch(target) if target else None
    return local_path(repo).is_file() and not (tip and trees.entries(repo, tip, CONFIG))


def for_policy_in_force(repo: Repo, commands: list[str]) -> list[str]:
    """The same advice, with the command that edits the config pointed at the local one, if that counts."""
    if EDIT_CONFIG not in commands or not is_local(repo, targets.default(repo)):
        return commands
    return [edit(local_path(repo)) if each == EDIT_CONFIG else each for each in commands]


def committed(repo: Repo, tree: str, where: str) -> Policy | None:
    found = trees.entries(repo, tree, CONFIG, RULES)
    if CONFIG not in found:
        return None
    if found[CONFIG].mode in (trees.SYMLINK, trees.SUBMODULE):
        raise BadConfig(f"{CONFIG} {where}", "it must be a regular file, not a link")
    config = parse(trees.content(repo, found[CONFIG].oid), f"{CONFIG} {where}")
    return Policy(config, digest({path: entry.oid for path, entry in found.items()}))


def require(repo: Repo, target: str, tip: str) -> Policy:
    policy = read(repo, tip, f"on {target}")
    if policy and policy.config.checks:
        return policy
    if policy:
        where = local_path(repo) if policy.is_local else f"{CONFIG} on {target}"
        message = f'{where} has no check, so nothing can land. Add [checks.unit] with run = "...".'
        written = None if policy.is_local else first_config.commit_command(repo, target)
        raise UsageError("no-policy", message, written or EDIT_CONFIG)
    message = f"Nothing can land until a {CONFIG} with a check is committed on {target}."
    raise UsageError("no-policy", message, first_config.way(repo, target, tip))


def usable(repo: Repo, tree: str) -> Policy | None:
    """The policy, unless it is missing or broken: for work that must go on while someone repairs it."""
    try:
        return read(repo, tree, "")
    except BadConfig:
        return None


def usable_config(repo: Repo, tree: str) -> Config:
    """An empty one if there is no usable policy."""
    policy = usable(repo, tree)
    return policy.config if policy else Config()


def require_check(checks: dict[str, Check], name: str) -> Check:
    if name not in checks:
        message = f'The policy has no check "{name}"{did_you_mean(name, checks, cutoff=0)}.'
        raise UsageError("unknown-check", message, EDIT_CONFIG)
    return checks[name]


def current(repo: Repo, target: str) -> Policy:
    return require(repo, target, targets.tip(repo, target))


def config_or_default(repo: Repo, target: str | None) -> Config:
    """For commands that need no `init`."""
    tip = targets.followed(repo, target) if target and repo.branch(target) else None
    policy = read(repo, tip, f"on {target}") if tip else None
    return policy.config if policy else Config()


def current_hash(repo: Repo, target: str) -> str:
    policy = usable(repo, targets.tip(repo, target))
    return policy.hash if policy else ""
