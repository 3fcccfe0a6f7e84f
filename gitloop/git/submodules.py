"""Submodules of a linked worktree. Each worktree has its own clones, which go when it goes."""

from collections.abc import Iterator
from pathlib import Path

from gitloop import files
from gitloop.git.cli import Git
from gitloop.git.worktrees import Worktree


def _declared(worktree: Worktree) -> Iterator[tuple[str, str, str]]:
    """Each submodule's name, path and recorded commit."""
    if not (worktree.path / ".gitmodules").is_file():
        return
    staged = (field.partition("\t") for field in worktree.git.fields("ls-files", "-z", "-s"))
    commits = {path: summary.split()[1] for summary, _, path in staged if summary.startswith("160000")}
    query = ("config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    for field in worktree.git.fields(*query, check=False):
        key, _, path = field.partition("\n")
        name = key.removeprefix("submodule.").removesuffix(".path")
        if path in commits and ".." not in Path(name).parts and not Path(name).is_absolute():
            yield name, path, commits[path]


def checked_out(worktree: Worktree, seeds: Path) -> Iterator[tuple[Worktree, Path]]:
    """Each submodule that is present, nested ones too, with the main checkout's clone of it."""
    for name, path, _ in _declared(worktree):
        if (worktree.path / path / ".git").exists():
            git_dir = Path(Git(worktree.path / path).text("rev-parse", "--absolute-git-dir"))
            inner, seed = Worktree(worktree.path / path, git_dir), seeds / "modules" / name
            yield inner, seed
            yield from checked_out(inner, seed)


def update(worktree: Worktree, seeds: Path) -> None:
    """Check out every submodule, from the main checkout's clone (under `seeds`) where there is one."""
    for name, path, commit in _declared(worktree):
        inner = Worktree(worktree.path / path, worktree.git_dir / "modules" / name)
        seed = seeds / "modules" / name
        if not inner.path.is_dir():  # outside a sparse checkout
            continue
        if not inner.git_dir.exists() and (seed / "HEAD").exists():
            inner.git_dir.parent.mkdir(parents=True, exist_ok=True)
            files.remove(inner.path)
            Git(worktree.path).run(
                "clone", "-q", "--no-checkout", "--separate-git-dir", inner.git_dir, seed, inner.path
            )
            if url := _bare(seed).config("remote.origin.url"):
                inner.git.run("remote", "set-url", "origin", url)
        if inner.git_dir.exists() and (seed / "HEAD").exists():
            for source in (seed, "origin"):
                if not inner.git.succeeds("cat-file", "-e", commit):
                    inner.git.run("fetch", "-q", source, commit, check=False)
            # `submodule update` fetches again unless some ref leads to the commit.
            inner.git.run("update-ref", "refs/remotes/gitloop/recorded", commit, check=False)
        git = Git(worktree.path, env={"GIT_LITERAL_PATHSPECS": "1"})
        git.run("submodule", "update", "-q", "--init", "--checkout", "--force", "--", path)
        update(inner, seed)


def _bare(git_dir: Path) -> Git:
    return Git(git_dir, env={"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(git_dir)})


def has_own_commits(inner: Worktree, seed: Path) -> bool:
    """Whether this clone holds commits that neither its remote nor the main checkout's clone has."""
    own = inner.git.words("rev-list", "--all", "--not", "--remotes", "--tags")
    if not own or not (seed / "HEAD").exists():
        return bool(own)
    return " missing" in _bare(seed).text("cat-file", "--batch-check", input="\n".join(own).encode())
