"""What a worker's git commands were, read from the trace that git writes of itself (trace2)."""

from contextlib import suppress
from pathlib import Path

import msgspec

from gitloop.git.cli import OWN_SETTING

STRAYED = "left-worktree"
# The commands that change files, an index or a ref, each with the words that make it only read.
_DRY = ("-n", "--dry-run")
_WRITERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("checkout", "checkout-index", "cherry-pick", "merge", "rebase", "reset"), ()),
    **dict.fromkeys(("restore", "revert", "switch", "update-ref"), ()),
    **dict.fromkeys(("add", "clean", "mv", "read-tree", "rm"), _DRY),
    "am": ("--show-current-patch",),
    "apply": ("--check", "--stat", "--numstat", "--summary"),
    "bisect": ("log", "terms", "view", "visualize"),
    "commit": ("--dry-run", "--short", "--porcelain", "--long"),
    "pull": ("--dry-run",),
    "sparse-checkout": ("list", "check-rules"),
    "stash": ("list", "show", "create"),
    "update-index": ("--refresh", "--really-refresh"),
}
_LISTING = ("-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at", "--verify")


class Command(msgspec.Struct):
    """Or one that git itself has started for a command of the worker's."""

    argv: list[str] = []
    name: str = ""
    place: str = ""  # the worktree that it ran in
    succeeded: bool = False
    children: list[str] = []  # their names
    is_step: bool = False  # of a `git stash`, which works on an index of its own

    @property
    def args(self) -> list[str]:
        return self.argv[self.argv.index(self.name) + 1 :] if self.name in self.argv else []

    @property
    def operands(self) -> list[str]:
        return [word for word in self.args if not word.startswith("-")]

    def has(self, *words: str) -> bool:
        """Also a short option among others, as in `-fdn`."""
        args = self.args[: self.args.index("--")] if "--" in self.args else self.args
        options = {word.partition("=")[0] for word in args if word.startswith("--")}
        letters = {f"-{letter}" for word in args if word[:1] == "-" and word[1:].isalpha() for letter in word[1:]}
        return not {*options, *letters, *args[:1]}.isdisjoint(words)

    @property
    def writes(self) -> bool:
        if not self.succeeded or self.is_step or self.has("-h", "--help"):
            return False
        match self.name:
            case "branch" | "tag":
                return bool(self.operands) and not self.has(*_LISTING, "--format", "--sort", "-v", "-n")
            case "symbolic-ref":
                return len(self.operands) > 1
            case "submodule--helper":
                return self.has("update", "deinit", "add")
        return self.name in _WRITERS and (self.has("--apply") or not self.has(*_WRITERS[self.name]))


class _Event(msgspec.Struct):
    event: str
    sid: str  # a child's is its parent's, a slash and its own
    argv: list[str] = []
    name: str = ""
    worktree: str = ""
    code: int | None = None


def read(path: Path) -> list[Command]:
    """In the order of their starts. Without gitloop's own, as under a worker's `git loop check`."""
    decoder = msgspec.json.Decoder(_Event)
    found: dict[str, Command] = {}
    gitloops = set()
    with suppress(FileNotFoundError), path.open("rb") as trace:
        for line in trace:
            try:
                each = decoder.decode(line.decode(errors="replace"))
            except msgspec.DecodeError:
                continue  # as when git was killed
            parent = each.sid.rpartition("/")[0]
            if each.event == "start":
                if OWN_SETTING in each.argv or parent in gitloops:
                    gitloops.add(each.sid)
                else:
                    is_step = parent in found and found[parent].name == "stash"
                    found[each.sid] = Command(each.argv, is_step=is_step)
            elif command := found.get(each.sid):
                if each.event == "def_repo":
                    command.place = command.place or each.worktree
                elif each.event == "cmd_name":
                    command.name = each.name
                    if parent in found:
                        found[parent].children.append(each.name)
                elif each.event == "exit":
                    command.succeeded = each.code == 0
    return list(found.values())
