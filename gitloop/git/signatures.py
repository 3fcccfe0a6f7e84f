"""Sign a text with the user's key, and check such signatures.

A signature is a signed commit with no files and the text as its message. So git picks the key and the program, SSH or
GPG, exactly as it does for commits. These commits are never stored in the repository.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gitloop.git.cli import Git
from gitloop.git.repo import EMPTY, Repo


class Signer(NamedTuple):
    name: str
    fingerprints: tuple[str, ...]  # of the key, and of its primary key
    is_listed: bool  # in the file of allowed signers


def has_key(repo: Repo) -> bool:
    keys = (repo.setting(key) for key in ("user.signingkey", "gpg.ssh.defaultkeycommand"))
    return any(keys) or repo.setting("commit.gpgsign", "--type=bool") == "true"


@contextmanager
def _aside(repo: Repo) -> Iterator[Git]:
    with TemporaryDirectory(prefix="gitloop-") as folder:
        objects = {"GIT_OBJECT_DIRECTORY": folder, "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(repo.common / "objects")}
        yield repo.here.using(**objects)


def sign(repo: Repo, text: str) -> str:
    with _aside(repo) as git:
        commit = git.text("commit-tree", "-S", EMPTY, input=f"{text}\n".encode())
        return git.run("cat-file", "commit", commit).stdout.decode(errors="replace")


def text_of(signature: str) -> str:
    return signature.partition("\n\n")[2].removesuffix("\n")


def signer(repo: Repo, signature: str, allowed: Path | None) -> Signer | None:
    """None if it is not good, or its key is unknown, expired or revoked. `allowed` lists SSH keys."""
    with _aside(repo) as git:
        git = git.using(f"gpg.ssh.allowedSignersFile={allowed or os.devnull}", "log.showSignature=false")
        data = signature.encode(errors="replace")
        commit = git.text("hash-object", "-w", "-t", "commit", "--stdin", input=data, check=False)
        said = commit and git.text("log", "-1", "--format=%G?%n%GF%n%GP%n%GS", commit, "--", check=False)
    status, key, primary, name = (*said.split("\n"), "", "", "")[:4]
    if status not in ("G", "U"):
        return None
    # For GPG, "G" tells of the keyring's trust instead.
    return Signer(name or key, tuple(filter(None, (key, primary))), status == "G" and key.startswith("SHA256:"))
