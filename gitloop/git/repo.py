"""One repository: its settings, its refs and its commits."""

import os
import re
import time
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gitloop.errors import Blocked, UsageError
from gitloop.git import discovery, libgit2, ref_listing, reftable
from gitloop.git.cli import Git, note_configured_hooks
from gitloop.records import readable

if TYPE_CHECKING:
    import pygit2

LENDER = "gitloop-lender"  # in a gate's own repository: names the gate's folder under .git/worktrees/
EMPTY = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # git knows this tree without storing it
_OID = re.compile("[0-9a-f]{40}")
_UNCHANGING = re.compile(r"\^?[0-9a-f]{40}(\^@)?|--(first-parent|topo-order|reverse|merges|parents|not|grep=.*)|-E")


def is_head(ref: str) -> bool:
    """Whether it is git's name for some worktree's HEAD, which libgit2 doesn't know."""
    return bool(re.fullmatch(r"(main-worktree|worktrees/[^/\0]+)/HEAD", ref))


class Repo:
    def __init__(self, common: Path, git_dir: Path, top: Path | None) -> None:
        self.common = common
        self.git_dir = git_dir
        self.top = top  # the worktree that the caller stands in
        self.git = Git.without_worktree(common)
        self.here = Git(top) if top else self.git
        self.live = common / "gitloop"
        self.has_reftable = reftable.is_used(common)
        self.opened_at = time.time()
        self._listed: dict[tuple[str, ...], list[str]] = {}
        # For searching: tracked attributes such as `-diff`, which git finds in the index, must not hide a text file.
        self.plain = self.git.using(f"attr.tree={EMPTY}", GIT_INDEX_FILE=str(self.live / "no-index"))

    @classmethod
    def discover(cls) -> "Repo":
        repo = cls(*discovery.locate())
        repo.read_settings()
        return repo

    @property
    def name(self) -> str:
        """Of its main folder."""
        return (self.common.parent if self.common.name == ".git" else self.common).name

    def again(self) -> "Repo":
        """The same repository, for another thread."""
        return Repo(self.common, self.git_dir, self.top)

    def forget_handles(self) -> None:
        """For a forked child: libgit2's handles must not cross a fork."""
        for name in ("objects", "_settings", "_signatures"):  # the rest may be hours old by now
            vars(self).pop(name, None)

    @cached_property
    def objects(self) -> "pygit2.Repository":
        return libgit2.open_objects(self.common)

    @property
    def is_checking_caller(self) -> bool:
        """Whether this process was started by one of this repository's checks."""
        return self._is_named_by("GITLOOP_GATE")

    @property
    def caller_is_worker(self) -> bool:
        return self._is_named_by("GITLOOP_WORKER")

    def _is_named_by(self, variable: str) -> bool:
        """A gate's own repository counts as the one that it borrows from."""
        if variable not in os.environ:
            return False
        with suppress(FileNotFoundError):
            if Path(os.fsdecode((self.common / LENDER).read_bytes())).parent.parent == Path(os.environ[variable]):
                return True
        return os.environ[variable] == str(self.common)

    def lock(self, name: str) -> Path:
        return self.live / "locks" / name

    def ref(self, name: str) -> str | None:
        """What the full ref `name` points at."""
        references = self.objects.references
        import pygit2

        if is_head(name):
            return self.git.text("rev-parse", "-q", "--verify", name, check=False) or None
        if "\0" in name or readable(name) != name or not pygit2.reference_is_valid_name(name):
            return None
        if self.has_reftable:
            folder = name.rpartition("/")[0]  # with its neighbours, which are likely to be asked for next
            return reftable.refs(self.common, name if folder == "refs/tags" else folder).get(name) if folder else None
        found = references.get(name)
        return str(found.resolve().target) if found is not None else None

    def branch(self, name: str) -> str | None:
        return self.ref(f"refs/heads/{name}")

    def refs(self, prefix: str) -> dict[str, str]:
        """The refs in a folder, by their names within it."""
        if self.has_reftable:
            return {name.removeprefix(prefix): oid for name, oid in reftable.refs(self.common, prefix).items()}
        if prefix.startswith(("refs/gitloop/", "refs/replace/")):  # every command looks in several of these
            found = ref_listing.from_files(self.common, prefix)
            return {name.removeprefix(prefix): oid for name, oid in found.items() if _OID.fullmatch(oid)}
        words = self.git.words("for-each-ref", "--format=%(refname) %(objectname)", prefix)
        return {name.removeprefix(prefix): oid for name, oid in zip(words[::2], words[1::2], strict=True)}

    @cached_property
    def _settings(self) -> set[str]:
        return set(self.here.fields("config", "-z", "--list", "--name-only"))

    def read_settings(self) -> None:
        """Before git is asked to write anything, since that must not start the user's hooks."""
        note_configured_hooks(self._settings)

    def symbolic_ref(self, name: str) -> str:
        """The ref that it leads to, if any."""
        if self.has_reftable:
            return reftable.ask(self.common, "symbolic-ref", "-q", name)
        found = self.objects.references.get(name)
        return found.target if found is not None and isinstance(found.target, str) else ""

    def has_setting(self, key: str) -> bool:
        return key in self._settings

    def setting(self, key: str, *options: str) -> str | None:
        """As seen from the caller's worktree. Most are not set, which one start of git tells for all."""
        return self.here.config(key, *options) if key in self._settings else None

    @property
    def is_shallow(self) -> bool:
        return (self.common / "shallow").exists()

    def cut_off(self) -> list[str]:
        """The commits whose parents a shallow clone lacks."""
        return (self.common / "shallow").read_text().split() if self.is_shallow else []

    @cached_property
    def has_plain_history(self) -> bool:
        """libgit2 knows no replaced commits."""
        return not (self.refs("refs/replace/") or self.is_shallow)

    def _can_walk(self, *commits: str) -> bool:
        return self.has_plain_history and all(map(self.is_commit, commits))

    def resolve(self, rev: str) -> str | None:
        """The commit that the user means by `rev`."""
        return (
            self.here.text("rev-parse", "-q", "--verify", "--end-of-options", f"{rev}^{{commit}}", check=False) or None
        )

    def require(self, rev: str) -> str:
        commit = self.resolve(rev)
        if commit:
            return commit
        raise UsageError("unknown-revision", f'"{rev}" is not a commit in this repository.', "git log --oneline")

    def has(self, oid: str) -> bool:
        return bool(_OID.fullmatch(oid)) and oid in self.objects

    def is_commit(self, oid: str) -> bool:
        return bool(_OID.fullmatch(oid)) and getattr(self.objects.get(oid), "type_str", "") == "commit"

    def _commit(self, oid: str) -> "pygit2.Commit":
        import pygit2

        return self.objects[oid].peel(pygit2.Commit)

    def tree(self, oid: str) -> str:
        """The tree of a commit; a tree stands for itself."""
        return str(self._commit(oid).tree_id) if self.objects[oid].type_str == "commit" else oid

    def parents(self, commit: str) -> list[str]:
        return [str(parent) for parent in self._commit(commit).parent_ids]

    def first_parent(self, commit: str) -> str | None:
        return next(iter(self.parents(commit)), None)

    def first_parents(self, commit: str | None, within: Container[str]) -> Iterator[str]:
        """The commit and its first parents, for as long as they are `within`."""
        while commit and commit in within:
            yield commit
            commit = self.first_parent(commit)

    def without_merges(self, commits: Iterable[str]) -> list[str]:
        """In the same order, and without those that this clone lacks."""
        return [commit for commit in commits if self.is_commit(commit) and len(self.parents(commit)) < 2]

    def message(self, commit: str) -> str:
        found = self._commit(commit)
        return self._recoded(commit, "%B") if found.message_encoding else found.raw_message.decode(errors="replace")

    def _recoded(self, commit: str, field: str) -> str:
        """Of a commit that names its encoding. git knows more of those than Python does."""
        return readable(self.git.text("log", "-1", "--no-show-signature", f"--format={field}", commit, "--"))

    def subject(self, commit: str) -> str:
        return self.message(commit).strip().partition("\n")[0]

    def time(self, commit: str) -> int:
        return self._commit(commit).commit_time

    def author(self, commit: str) -> tuple[str, str]:
        found = self._commit(commit)
        if found.message_encoding:
            name, _, email = self._recoded(commit, "%an%n%ae").partition("\n")
            return name, email
        return found.author.raw_name.decode(errors="replace"), found.author.raw_email.decode(errors="replace")

    def authored(self, commit: str) -> str:
        """When, as git stores it."""
        author = self._commit(commit).author
        hours, minutes = divmod(abs(author.offset), 60)
        return f"{author.time} {'-' if author.offset < 0 else '+'}{hours:02}{minutes:02}"

    def commits(self, *selection: str) -> list[str]:
        if not all(_UNCHANGING.fullmatch(each) for each in selection):
            return self.git.words("rev-list", *selection, "--")
        if selection not in self._listed:
            self._listed = {} if len(self._listed) > 256 else self._listed
            self._listed[selection] = self.git.words("rev-list", *selection, "--")
        return list(self._listed[selection])

    def graph(self, *selection: str) -> dict[str, list[str]]:
        """The parents of each commit that `git rev-list` selects."""
        listed = self.git.text("rev-list", "--parents", *selection, "--")
        return {line[:40]: line[41:].split() for line in listed.splitlines()}

    def ahead(self, heads: Collection[str], *tips: str) -> list[str]:
        """The commits that the heads have and the tips lack, children before parents."""
        found = self._walk(heads, tips)
        # Where a clock was set back, git may stop too early, and list commits that the tips have.
        listed = set(found)
        oldest = (each for each in found if listed.isdisjoint(self.parents(each)))
        if any(self.contains(tip, each) for each in oldest for tip in tips):
            return [each for each in found if not any(self.contains(tip, each) for tip in tips)]
        return found

    def _walk(self, heads: Collection[str], tips: Collection[str]) -> list[str]:
        from pygit2.enums import SortMode

        if not self._can_walk(*heads, *tips):
            return self.commits("--topo-order", *heads, "--not", *tips)
        walker = self.objects.walk(None, SortMode.TOPOLOGICAL)
        for head in heads:
            walker.push(head)
        for tip in tips:
            walker.hide(tip)
        return [str(commit.id) for commit in walker]

    def contains(self, tip: str, commit: str) -> bool:
        if tip == commit:
            return True
        if self._can_walk(tip, commit):
            with suppress(KeyError):  # a fetch that was cut short leaves commits without their parents
                return self.objects.descendant_of(tip, commit)
        return self.git.succeeds("merge-base", "--is-ancestor", commit, tip)

    def merge_base(self, *commits: str) -> str | None:
        first, *others = dict.fromkeys(commits)
        if not others:
            return first
        if self._can_walk(*commits):
            with suppress(KeyError):
                found = self.objects.merge_base_octopus([first, *others])
                return str(found) if found else None
        return self.git.text("merge-base", "--octopus", *commits, check=False) or None

    def write_object(self, kind: str, data: bytes) -> str:
        from pygit2.enums import ObjectType

        return str(libgit2.written(lambda: self.objects.odb.write(ObjectType[kind.upper()], data)))

    def scratch_commit(self, tree: str, *parents: str, message: str = "gitloop") -> str:
        """A commit for gitloop's own use. The same arguments give the same commit."""
        import pygit2

        nobody = pygit2.Signature("gitloop", "gitloop@localhost", 1_700_000_000, 0)
        unique = [pygit2.Oid(hex=parent) for parent in dict.fromkeys(parents)]
        text = self.objects.create_commit_string(nobody, nobody, message, self.tree(tree), list(unique))
        # libgit2's own create_commit reports success when the write has failed.
        return self.write_object("commit", str(text).encode())

    def commit(self, tree: str, parents: Sequence[str], message: str, author: tuple[str, str], when: str = "") -> str:
        """A commit for the user's history, signed if their config says so."""
        if self.setting("commit.gpgsign", "--type=bool") != "true":  # git takes 4 ms to start
            return self._write_commit(tree, parents, message, author, when)
        lineage = [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]
        git = self.here.using(
            GIT_AUTHOR_NAME=author[0], GIT_AUTHOR_EMAIL=author[1], GIT_AUTHOR_DATE=when and f"@{when}"
        )
        return git.text("commit-tree", "-S", *lineage, tree, input=message.encode(errors="replace"))

    def _write_commit(self, tree: str, parents: Sequence[str], message: str, author: tuple[str, str], when: str) -> str:
        """What `git commit-tree` would write. A batch makes a commit for each change of each stack that it tries."""
        committer, _, zone = self._signatures[1].rsplit(" ", 2)
        now = f"{int(time.time())} {zone}"
        stamped = self._signatures[1] if "GIT_COMMITTER_DATE" in os.environ else f"{committer} {now}"
        name, email = (re.sub(r"[<>\n\0]", "", part).strip() for part in author)
        header = [f"tree {tree}", *(f"parent {parent}" for parent in dict.fromkeys(parents))]
        header += [f"author {name} <{email}> {when or now}", f"committer {stamped}"]
        data = os.fsencode("\n".join(header)) + b"\n\n" + message.replace("\0", "").encode(errors="replace")
        return self.write_object("commit", data)

    @cached_property
    def _signatures(self) -> list[str]:
        found = [self.here.text("var", f"GIT_{role}_IDENT", check=False) for role in ("AUTHOR", "COMMITTER")]
        if not all(found):
            message = "git doesn't know who you are, so it can't commit. Set user.name and user.email."
            raise Blocked("no-identity", message, "git config --global --edit")
        return found

    def identity(self) -> tuple[str, str]:
        """The caller's name and email."""
        name, _, rest = self._signatures[0].partition(" <")
        return name, rest.partition(">")[0]
