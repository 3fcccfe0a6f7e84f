"""Whether others could get the commits that a tree's submodules point to. Their remotes are asked."""

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gitloop.errors import Blocked, command
from gitloop.git import trees, worktrees
from gitloop.git.cli import Git
from gitloop.git.repo import EMPTY, Repo


class Pointer(NamedTuple):
    path: str  # from the outermost repository
    commit: str
    url: str

    @property
    def shown_url(self) -> str:
        return re.sub(r"(?<=://)[^/]*@", "", self.url)


class _Declared(NamedTuple):
    name: str
    pointer: Pointer


_published: set[Pointer] = set()  # each later candidate of a batch has them again


def unpushed_submodules(repo: Repo, remote: str, old: str, new: str) -> list[Pointer]:
    """Of those that `new` points to and `old`, which `remote` has, doesn't. Nested ones too."""
    if not trees.oid_at(repo, new, ".gitmodules"):
        return []
    first = worktrees.main(repo)
    git = first.git if first else repo.git  # a relative URL starts there
    url = git.config(f"remote.{remote}.url") or remote
    return list(_Asker(git).unpushed(git, old, new, url, "", repo.common))


class _Asker:
    def __init__(self, outermost: Git) -> None:
        self.outermost = outermost

    def unpushed(self, git: Git, old: str, new: str, url: str, prefix: str, seeds: Path) -> Iterator[Pointer]:
        before = _declared(git, old, url, prefix)
        for path, (name, pointer) in _declared(git, new, url, prefix).items():
            earlier = before[path].pointer if path in before else None
            if pointer == earlier or pointer in _published:
                continue
            seed = seeds / "modules" / name
            with TemporaryDirectory(prefix="gitloop-submodule-") as folder:
                inner = self._fetched(pointer, Path(folder), seed)
                if not inner.text("for-each-ref", "--count=1", "--contains", pointer.commit, check=False):
                    yield pointer
                    continue
                known = earlier.commit if earlier and inner.succeeds("cat-file", "-e", earlier.commit) else EMPTY
                nested = list(self.unpushed(inner, known, pointer.commit, pointer.url, f"{pointer.path}/", seed))
            yield from nested
            if not nested:
                _published.add(pointer)

    def _fetched(self, pointer: Pointer, folder: Path, seed: Path) -> Git:
        """A repository with the remote's branches and tags. What the clone at `seed` has is not fetched again."""
        Git(folder).run("init", "-q", "--bare", "--template=")
        if (seed / "objects").is_dir() and not (seed / "shallow").exists():
            (folder / "objects/info").mkdir(exist_ok=True)
            (folder / "objects/info/alternates").write_bytes(bytes(seed / "objects") + b"\n")
        inner = Git(self.outermost.cwd, env={"GIT_DIR": str(folder)})
        url = self.outermost.text("ls-remote", "--get-url", "--", pointer.url)  # after this clone's `insteadOf`
        # The change chooses the URL, so it gets the protocols that git allows a submodule, and paths.
        careful = inner.using("protocol.file.allow=always", GIT_PROTOCOL_FROM_USER="0", GIT_TERMINAL_PROMPT="0")
        refspecs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        if not careful.succeeds("fetch", "-q", "--no-recurse-submodules", "--", url, *refspecs):
            message = f"{pointer.shown_url} can't be read, to see if it has {pointer.commit[:7]} of {pointer.path}"
            raise Blocked("remote-failed", message, command("git", "ls-remote", "--", pointer.shown_url))
        return inner


def _declared(git: Git, tree: str, url: str, prefix: str) -> dict[str, _Declared]:
    """By their paths in the tree. `url` is that of the repository which has it."""
    settings = dict(git.matching_config("--blob", f"{tree}:.gitmodules", r"^submodule\..*\.(path|url)$"))
    names = {
        path.rstrip("/"): key.removeprefix("submodule.").removesuffix(".path")
        for key, path in settings.items()
        if key.endswith(".path")
    }
    found = {}
    for path, entry in trees.entries_through(git, tree, *names).items() if names else ():
        if entry.mode == trees.SUBMODULE and path in names:
            own = _resolved(settings.get(f"submodule.{names[path]}.url", ""), url)
            found[path] = _Declared(names[path], Pointer(prefix + path, entry.oid, own))
    return found


def _resolved(url: str, base: str) -> str:
    """As git reads `../library.git`: from the URL of the repository around it."""
    if not url.startswith(("./", "../")):
        return url
    base = base.rstrip("/") + "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            base = f"{base}../" if re.search(r"(^|/)\.\.?/$", base) else re.sub(r"[^/:]*/$", "", base)
    return base + url
