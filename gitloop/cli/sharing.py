"""sync and verify."""

import re
from pathlib import Path

import click
import msgspec

from gitloop.cli import completion
from gitloop.cli.options import FILE, subcommand, target_option
from gitloop.cli.reply import Reply
from gitloop.display.text import counted, one_line
from gitloop.errors import UsageError, command, listing
from gitloop.git import remote as remotes
from gitloop.git import target as targets
from gitloop.git.remote import PushFailed
from gitloop.git.repo import Repo
from gitloop.receipts import verify as verifying
from gitloop.receipts.sharing import Exchange

_SHOWN = 50


@subcommand
@click.argument(
    "remote",
    required=False,
    metavar="[REMOTE]",
    help="A name or a URL. Default: the target's, or origin.",
    shell_complete=completion.remotes,
)
def sync(reply: Reply, remote: str | None) -> None:
    """Exchange receipts and escape notes with a remote. Both sides keep all that they have."""
    repo = Repo.discover()
    exchange = Exchange(repo, remotes.choose(repo, targets.default(repo), remote))
    name, traffic = exchange.remote.shown, exchange.traffic
    reply.data = {"remote": name, **traffic}
    exchange.fetch()
    try:
        exchange.push()
    except PushFailed as failure:  # as with read-only access
        unsent = counted(sum(each.unsent for each in traffic.values()), "record")
        reply.warn(f"{unsent} of yours could not be sent. {failure.message}")
    for kind, each in traffic.items():
        reply.line(f"✓ {kind}: {each.received:,} received from {name}, {each.sent:,} sent")


@subcommand
@click.argument("commits", required=False, metavar="[RANGE]", help="A..B, or up to a commit. Default: the target.")
@click.option("--allowed-signers", type=FILE, metavar="FILE", help="Require an SSH signature by one of these.")
@click.option("--signer", multiple=True, metavar="FINGERPRINT", help="Require a signature by this key. Repeatable.")
@target_option
def verify(
    reply: Reply, commits: str | None, allowed_signers: Path | None, signer: tuple[str, ...], target: str | None
) -> None:
    """Audit history: every commit must be covered by a sound receipt."""
    repo = Repo.discover()
    if allowed_signers and not allowed_signers.is_file():
        raise UsageError("bad-usage", f"There is no file {allowed_signers}.", "git loop verify -h")
    target = targets.choose(repo, target) if target or commits is None else targets.default(repo)
    tip = repo.branch(target) if target else None
    base, head = _ends(repo, commits) if commits is not None else (None, tip or "")
    keys = tuple(map(_fingerprint, signer))
    found = verifying.verify(
        repo, base, head, tip, verifying.Allowed(allowed_signers and allowed_signers.absolute(), keys)
    )
    reply.data = msgspec.structs.asdict(found)
    _list(reply, found)
    span = f"{found.base[:7]}..{found.head[:7]}"
    if not found.commits:
        reply.warn("There is no commit in that range.")
    if commits is None and tip and any(not repo.contains(tip, each) for each in targets.upstreams(repo, target or "")):
        reply.warn(f"The remote's {target} has commits that this one lacks, and those are not verified.")
    if not found.gaps:
        signed = f"signed by {listing(found.signers)}" if found.signers else f"{found.signed:,} signed"
        signed += ", by keys not checked" * bool(found.signed and not found.signers)
        reply.line(
            f"✓ {span}: {counted(found.commits, 'commit')}, covered by {counted(found.receipts, 'receipt')} ({signed})"
        )
        return
    message = f"{span}: {len(found.gaps):,} of {counted(found.commits, 'commit')} not covered by a sound receipt"
    reply.line(f"✗ {message}")
    reply.conclude(1, "gap", message)
    may_be_elsewhere = any(gap.code == "ungated" for gap in found.gaps) and remotes.names(repo)
    reply.suggest(
        *["git loop sync"] * bool(may_be_elsewhere), command("git", "show", found.gaps[0].commit[:12]), lead="  "
    )


def _fingerprint(typed: str) -> str:
    key = typed if typed.startswith("SHA256:") else typed.replace(" ", "").upper().removeprefix("0X")
    if not re.fullmatch(r"SHA256:[\w+/]{43}|[0-9A-F]{40}|[0-9A-F]{64}", key):
        message = f'--signer takes a whole fingerprint, of a GPG key or as SHA256:..., and "{typed}" is none.'
        raise UsageError("bad-usage", message, "gpg --fingerprint")
    return key


def _ends(repo: Repo, commits: str) -> tuple[str | None, str]:
    if "..." in commits:
        raise UsageError(
            "bad-usage",
            "Write the range with two dots.",
            command("git", "loop", "verify", commits.replace("...", "..")),
        )
    base, dots, head = commits.rpartition("..")
    return repo.require(base or "HEAD") if dots else None, repo.require(head or ("HEAD" if dots else ""))


def _list(reply: Reply, found: verifying.Findings) -> None:
    gaps = {(gap.commit, gap.reason) for gap in found.gaps}
    sections = {
        "Squashed or merged since they landed": [
            [each.commit[:7], f"has the tree of {counted(len(each.receipts), 'landing')}"] for each in found.recognised
        ],
        "Approvals": [
            [each.commit[:7], each.name, each.code, f"by {each.by}: {listing(each.files)}"] for each in found.approvals
        ],
        "Waivers": [
            [each.commit[:7], each.name, each.code, one_line(f"{each.reason} {listing(each.files)}", 200)]
            for each in found.waivers
        ],
        "Receipts that don't count": [
            [each.commit[:7], each.code, each.reason] for each in found.flawed if (each.commit, each.reason) not in gaps
        ],
        "Gaps": [[gap.commit[:7], gap.code, one_line(gap.subject, 50), gap.reason] for gap in found.gaps],
    }
    for title, rows in sections.items():
        if rows:
            reply.line(f"{title} ({len(rows):,})")
            reply.table([["", *row] for row in rows[:_SHOWN]])
        if rows[_SHOWN:]:
            reply.line(f"  and {len(rows) - _SHOWN:,} more, which --json lists")
