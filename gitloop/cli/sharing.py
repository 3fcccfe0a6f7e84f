"""sync and verify."""

import re
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from gitloop.cli import completion
from gitloop.cli.options import Context, Target, begin
from gitloop.cli.reply import Reply
from gitloop.cli.results import report
from gitloop.display.text import counted, one_line
from gitloop.errors import UsageError, command, listing
from gitloop.git import remote as remotes
from gitloop.git import target as targets
from gitloop.git.remote import PushFailed
from gitloop.git.repo import Repo
from gitloop.receipts import verify as verifying
from gitloop.receipts.sharing import Exchange

_SHOWN = 50


def sync(
    context: Context,
    remote: Annotated[
        str | None,
        typer.Argument(
            metavar="[REMOTE]",
            help="A name or a URL. Default: the target's, or origin.",
            autocompletion=completion.remotes,
        ),
    ] = None,
) -> None:
    """Exchange receipts and escape notes with a remote. Both sides keep all that they have."""
    reply = context.obj
    repo = Repo.discover()
    exchange = Exchange(repo, remotes.choose(repo, targets.default(repo), remote))
    name = exchange.remote.shown
    traffic = exchange.traffic
    reply.data = {"remote": name, **traffic}
    exchange.fetch()
    try:
        exchange.push()
    except PushFailed as failure:  # as with read-only access
        unsent = counted(sum(each.unsent for each in traffic.values()), "record")
        reply.warn(f"{unsent} of yours could not be sent. {failure.message}")
    else:
        if staying := sum(each.unsent for each in traffic.values()):
            reply.warn(f"{counted(staying, 'record')} of yours stayed here, being damaged or in need of your key.")
    for kind, each in traffic.items():
        reply.line(f"✓ {kind}: {each.received:,} received from {name}, {each.sent:,} sent")


def verify(
    context: Context,
    commits: Annotated[
        str | None, typer.Argument(metavar="[RANGE]", help="A..B, or up to a commit. Default: the target.")
    ] = None,
    allowed_signers: Annotated[
        Path | None,
        typer.Option(
            "--allowed-signers", readable=False, metavar="FILE", help="Require an SSH signature by one of these."
        ),
    ] = None,
    signer: Annotated[
        list[str] | None,
        typer.Option("--signer", metavar="FINGERPRINT", help="Require a signature by this key. Repeatable."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="First check the trees that a forge or a pull made, and that never were.")
    ] = False,
    target: Target = None,
) -> None:
    """Audit history: every commit must be covered by a sound receipt."""
    reply = context.obj
    repo = Repo.discover()
    if allowed_signers and not allowed_signers.is_file():
        context.fail(f"There is no file {allowed_signers}.")
    target = targets.choose(repo, target) if target or commits is None else targets.default(repo)
    tip = targets.followed(repo, target) if target and repo.branch(target) else None
    base, head = _ends(repo, commits) if commits is not None else (None, tip or "")
    keys = tuple(map(_fingerprint, signer or ()))
    allowed = verifying.Allowed(allowed_signers and allowed_signers.absolute(), keys)
    found = verifying.verify(repo, base, head, target, allowed)
    if check and found.unchecked:
        from gitloop.landing import merged

        for result in merged.check_all(begin(), targets.choose(repo, target), head, found.unchecked):
            report(reply, result, alone=False)
        found = verifying.verify(repo, base, head, target, allowed)
    reply.data |= msgspec.structs.asdict(found)
    _list(reply, found)
    span = f"{found.base[:7]}..{found.head[:7]}"
    if not found.commits:
        reply.warn("There is no commit in that range.")
    if commits is None and tip and any(not repo.contains(tip, each) for each in targets.upstreams(repo, target or "")):
        reply.warn(f"The remote's {target} has commits that this one lacks, and those are not verified.")
    if not found.gaps:
        signed = f"signed by {listing(found.signers)}" if found.signers else f"{found.signed:,} signed"
        if found.signed and not found.signers:
            signed += ", by keys not checked"
        reply.line(
            f"✓ {span}: {counted(found.commits, 'commit')}, covered by {counted(found.receipts, 'receipt')} ({signed})"
        )
        return
    message = f"{span}: {len(found.gaps):,} of {counted(found.commits, 'commit')} not covered by a sound receipt"
    reply.line(f"✗ {message}")
    reply.conclude(1, "gap", message)
    may_be_elsewhere = any(gap.code == "ungated" for gap in found.gaps) and remotes.names(repo)
    ways = ["git loop sync"] if may_be_elsewhere and "git loop sync" not in reply.next else []
    if found.unchecked and not check:
        ways.append(command("git", "loop", "verify", "--check", *filter(None, [commits])))
    reply.suggest(*ways, command("git", "show", found.gaps[0].commit[:12]), lead="  ")


def _fingerprint(typed: str) -> str:
    key = typed if typed.startswith("SHA256:") else typed.replace(" ", "").upper().removeprefix("0X")
    if not re.fullmatch(r"SHA256:[\w+/]{43}|[0-9A-F]{40}|[0-9A-F]{64}", key):
        message = f'--signer takes a whole fingerprint, of a GPG key or as SHA256:..., and "{typed}" is not one.'
        raise UsageError("bad-usage", message, "gpg --fingerprint")
    return key


def _ends(repo: Repo, commits: str) -> tuple[str | None, str]:
    if "..." in commits:
        way = command("git", "loop", "verify", commits.replace("...", ".."))
        raise UsageError("bad-usage", "Write the range with two dots.", way)
    base, dots, head = commits.rpartition("..")
    return repo.require(base or "HEAD") if dots else None, repo.require(head or ("HEAD" if dots else ""))


def _list(reply: Reply, found: verifying.Findings) -> None:
    gaps = {(gap.commit, gap.reason) for gap in found.gaps}
    sections = {
        "Rebased, squashed or merged since they landed": [
            [each.commit[:7], f"has the change of {counted(len(each.receipts), 'landing')}"]
            for each in found.recognised
        ],
        "Pull requests that were checked as they were merged": [[commit[:7]] for commit in found.proposed],
        "Judged by a local policy, which history doesn't show": [[commit[:7]] for commit in found.local],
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
        if len(rows) > _SHOWN:
            reply.line(f"  and {len(rows) - _SHOWN:,} more, which --json lists")
