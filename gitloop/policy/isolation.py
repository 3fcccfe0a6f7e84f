"""The schema of a worker's or a check's sandbox or container, and of what may be sent to a cluster."""

import os
from typing import Annotated, Literal

from msgspec import Meta, Struct

from gitloop.policy.values import Size, size_in_bytes, validate_patterns, validate_variables

Mode = Literal["worktree", "sandbox", "container", "vm"]
Resources = dict[str, Annotated[float, Meta(gt=0)]]
MODES: tuple[Mode, ...] = ("worktree", "sandbox", "container")  # weakest first
NO_VM = '"vm" is not a mode. Use "container", with an OCI runtime that starts a VM: runtime = "kata" or "krun"'
_FOR_CONTAINERS = ("image", "engine", "runtime", "cpus", "memory", "env")


class Sandbox(Struct, frozen=True, omit_defaults=True, kw_only=True):
    network: bool | None = None  # on unless set. false leaves only a loopback of its own
    writable: list[str] | None = None  # more paths, from / or ~/. They must exist, outside the repository

    def __post_init__(self) -> None:
        for path in self.writable or ():
            if not (os.path.isabs(path) or path.startswith("~/")) or "\0" in path:
                raise ValueError(f"writable: {path!r} must begin with / or ~/")


class Container(Sandbox, frozen=True, omit_defaults=True, kw_only=True):
    image: str | None = None  # required for a container. gitloop never pulls
    engine: Literal["podman", "docker"] | None = None  # "podman" or "docker". Unset, the first that is there
    runtime: str | None = None  # an OCI runtime
    cpus: Annotated[float, Meta(ge=0.01, le=1e6)] | None = None  # a limit
    memory: Size | None = None  # a limit, such as "4GB"
    env: list[str] | None = None  # variables to pass in, besides a check's own `env`

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, name in (("image", self.image), ("runtime", self.runtime)):
            if name is not None and (name[:1] in ("", "-") or not name.isprintable() or " " in name):
                raise ValueError(f"{key}: {name!r} is not a name")
        if self.memory is not None:
            size_in_bytes(self.memory)
        validate_variables(self.env or [])


class Isolation(Container, frozen=True, omit_defaults=True, kw_only=True):
    mode: Mode  # "worktree", "sandbox" or "container"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mode == "vm":
            raise ValueError(NO_VM)
        unfit = {"worktree": ("network", "writable", *_FOR_CONTAINERS), "sandbox": _FOR_CONTAINERS}.get(self.mode, ())
        for key in unfit:
            if getattr(self, key) is not None:
                need = "container" if key in _FOR_CONTAINERS else "sandbox"
                raise ValueError(f'the mode "{self.mode}" can\'t enforce {key}; use mode = "{need}"')


class Cluster(Struct, frozen=True, omit_defaults=True):
    copy: list[str] = []  # those of the copied files that may leave this machine
    env: list[str] = []  # variables that may, besides a check's own `env`

    def __post_init__(self) -> None:
        validate_patterns("copy", self.copy)
        validate_variables(self.env)


def as_table(asked: Mode | Isolation | None) -> Isolation:
    return asked if isinstance(asked, Isolation) else Isolation(mode=asked or "worktree")


def strongest(*modes: Mode | None) -> Mode:
    return max((mode or "worktree" for mode in modes), key=MODES.index)


def resolve(asked: Mode | Isolation | None, floor: Mode | None, sandbox: Sandbox, container: Container) -> Isolation:
    """With the defaults of its mode filled in. A `floor` only ever makes it stronger."""
    own = as_table(asked)
    mode = strongest(own.mode, floor)
    if mode not in ("sandbox", "container"):
        return own
    defaults = sandbox if mode == "sandbox" else container
    filled = {}
    for key in defaults.__struct_fields__:
        value = getattr(own, key)
        filled[key] = getattr(defaults, key) if value is None else value
    if own.network is None and own.mode == "sandbox" and sandbox.network is False:
        filled["network"] = False
    if mode == "container" and not filled["image"]:
        raise ValueError('a container needs an image: set image = "NAME" under [container]')
    return Isolation(mode=mode, **filled)
