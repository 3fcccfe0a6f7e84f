"""What someone has changed in a worktree and not committed. `git status` lists more: see `submodules.stale`."""

from gitloop import files
from gitloop.errors import command
from gitloop.git import submodules, worktree_files
from gitloop.git.worktrees import Worktree


def uncommitted(worktree: Worktree) -> list[str]:
    names = worktree_files.modified(worktree)
    stale = submodules.stale(worktree) if names else []
    if not stale:
        return names
    staged = worktree.git.fields("diff", "-z", "--cached", "--name-only", "--ignore-submodules=none")
    options = ("-z", "-m", "-o", "--exclude-standard")
    unstaged = [name.removesuffix("/") for name in worktree.git.fields("ls-files", *options)]
    return sorted({*staged, *(name for name in unstaged if name not in stale)})


def nested_repositories(worktree: Worktree) -> list[str]:
    """Those that are no submodule, of which `git add` takes a commit id and no file."""
    listed = worktree.git.fields("ls-files", "-z", "-o", "--exclude-standard")
    found = [name.removesuffix("/") for name in listed if name.endswith("/")]
    staged = (path for path in submodules.gitlinks(worktree) if not submodules.is_declared(worktree, path))
    found += [path for path in staged if (worktree.path / path / ".git").exists()]
    stale = submodules.stale(worktree) if found else []
    return [name for name in found if name not in stale]


def stage_all(worktree: Worktree) -> bool:
    """Returns whether git could."""
    for path in submodules.gitlinks(worktree):
        folder = worktree.path / path
        is_plain_folder = files.is_folder(folder) and not files.is_vacant(folder) and not files.is_repository(folder)
        if is_plain_folder and not submodules.is_declared(worktree, path):
            # Its .git has been taken away, but while the commit id is staged, git looks at none of its files.
            worktree.git.run("update-index", "--force-remove", "--", path)
    return worktree.git.succeeds("add", "-A", "--sparse", *_pathspecs(worktree))


def commit_all_command(worktree: Worktree, message: str) -> str:
    """`git add` would overwrite a staged version that differs from its file, so that gets a commit of its own."""
    git = worktree.git
    staged = git.fields(
        "diff", "-z", "--cached", "--name-only", "--no-renames", "--ignore-submodules", "--diff-filter=AM"
    )
    unstaged = git.fields("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules") if staged else []
    first = [command("git", "commit", "-m", f"{message}, as staged")] if set(staged) & set(unstaged) else []
    return " && ".join(
        [*first, command("git", "add", "-A", *_pathspecs(worktree)), command("git", "commit", "-m", message)]
    )


def _pathspecs(worktree: Worktree) -> list[str]:
    untouched = sorted(worktree_files.unnormalised(worktree.git, worktree.git.fields("ls-files", "-z", "-m")))
    left_out = dict.fromkeys([*submodules.stale(worktree), *submodules.behind(worktree), *untouched])
    return ["--", ":/", *(f":(top,literal,exclude){path}" for path in left_out)] if left_out else []
