"""Receipts from gitloop 0.2.0 and before hold output and prompts. A remote gets a copy without those."""

import json
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from gitloop import progress
from gitloop.git import private, signatures
from gitloop.git.cli import GitError
from gitloop.git.notes import Additions, Notes
from gitloop.git.repo import Repo
from gitloop.receipts.record import Receipt, public_digest, sealed, signed_text
from gitloop.receipts.store import Stored
from gitloop.records import Record, encode


def for_remote(repo: Repo, lines: Additions, remote: Notes) -> tuple[list[tuple[str, bytes]], int]:
    """What to send for these lines, and how many of them must stay here."""
    sending = []
    staying = 0
    for oid, line in lines:
        try:
            older = _with_private_text(line)
            if not older:
                sending.append((oid, line))
            elif not _has_copy(remote.lines(oid), older):
                sending.append((oid, _copy_of(repo, older)))
        except (ValueError, RecursionError):  # it can't be read, and so may hold anything
            staying += 1
        except GitError:
            progress.warn("Some older receipts are not sent, because git can't sign their copies just now.")
            staying += 1
    return list(dict.fromkeys(sending)), staying


def _has_copy(lines: list[bytes], stored: Stored) -> bool:
    for line in lines:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            if msgspec.json.decode(line, type=Record).id == stored.receipt.id:
                return True
    return False


def _with_private_text(line: bytes) -> Stored | None:
    if not line.lstrip().startswith(b"{"):
        return None  # a person's own note
    raw = json.loads(line)
    if msgspec.convert(raw, Record).v > 1:
        return None
    receipt = msgspec.convert(raw, Receipt)
    return None if private.public(receipt) is receipt else Stored(receipt, raw)


def _copy_of(repo: Repo, stored: Stored) -> bytes:
    """The copy is as sound as the original, and no sounder."""
    copy = replace(private.public(stored.receipt), signature=None)
    if not stored.intact:
        return encode(replace(copy, digest=""))
    if stored.receipt.signature and signatures.has_key(repo):
        signature = signatures.sign(repo, signed_text(public_digest(copy)))
        old, new = (signatures.signer(repo, each, None) for each in (stored.receipt.signature, signature))
        if old and new and old.fingerprints == new.fingerprints:
            copy.signature = signature
    if stored.receipt.signature and not copy.signature:
        progress.warn("Some older receipts are sent without their output, and so without their signer's signature.")
    return sealed(copy)
