"""What a check finds in git: `HEAD^` is the target, and `HEAD^..HEAD` is all that would land on it."""

from gitloop.git.repo import Repo
from gitloop.records import digest


class Parent:
    """It is told of the target and the candidates, and then answers for any commit that is built on them."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self.target: str | None = None  # its commit. Without one, every commit is checked as it is
        self.is_staged = False  # the commit's message is yet to be written
        self._changes: dict[str, tuple[str, str]] = {}  # by candidate: its base, and its branch's commit
        self._shown: dict[str, str] = {}

    def note_candidate(self, commit: str, base: str, head: str, *, show_branch: bool = False) -> None:
        """`show_branch` is for one that is made only to be checked, and so lacks the messages that would land."""
        self._changes[commit] = base, head
        if show_branch:
            self._shown[commit] = self._merge(commit, base, head)

    def of(self, commit: str) -> str | None:
        """None if the commit is not built on the target."""
        return self.target if self.target and self._repo.contains(commit, self.target) else None

    def head_for(self, commit: str) -> str:
        """A commit with the same files. Unless its first parent is the target already, it is a merge into that."""
        target = self.of(commit)
        if not target:
            return commit
        if commit == target:  # nothing would land, so its last change is not held against it
            return self._merge(target, target, *self._repo.parents(target)[:1])
        commit = self._shown.get(commit, commit)
        return commit if self._repo.first_parent(commit) == target else self._merge(commit, target, commit)

    def messages(self, commit: str) -> str | None:
        """An id for the messages and authors of what would land, as they were written. No strategy changes it."""
        repo = self._repo
        target = self.of(commit)
        if self.is_staged or not target:
            return None
        ahead = set(repo.ahead([commit], target))
        written: list[str] = []
        current: str | None = commit
        while current and current in ahead:
            if current in self._changes:
                current, head = self._changes[current]
                written += repo.ahead([head], target)
            else:
                sides = repo.parents(current)[1:]
                written += repo.ahead(sides, target) if sides else [current]
                current = repo.first_parent(current)
        return digest(sorted({(repo.message(each), repo.author(each)) for each in repo.without_merges(written)}))

    def _merge(self, tree: str, *parents: str) -> str:
        """Linters of commit messages skip one that begins like this."""
        return self._repo.scratch_commit(tree, *parents, message="Merge branch 'candidate'\n")
