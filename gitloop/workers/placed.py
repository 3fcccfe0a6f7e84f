"""Carry out an order with its isolation, on this machine or on a node of the cluster."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.checks.run import gate_worktree, provision
from gitloop.checks.run.copies import Copies, Payload
from gitloop.errors import LoopError, command, listing
from gitloop.execution import needs
from gitloop.git import clearing, own_repository, packs, refs, snapshot, submodules, trees, worktree_files, worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy.config import Config, WorktreeConfig
from gitloop.process import signals
from gitloop.workers import agent
from gitloop.workers import command as commands
from gitloop.workers.limits import Sample
from gitloop.workers.order import Launcher, Order, Report

if TYPE_CHECKING:
    from gitloop.execution.node import NodeSession

_RETURNED = "refs/gitloop/returned/"


class _State(NamedTuple):
    head: str
    work: str  # a commit on top, with what is uncommitted


class _Returned(NamedTuple):
    report: Report | None  # none if it was cancelled
    sample: Sample | None
    state: _State
    pack: bytes
    touched: list[str]  # conflicts, of which one may have been settled by keeping it as it is


def perform(repo: Repo, config: Config, target: str, order: Order) -> Report:
    where, need = order.terms.site, order.terms.need
    (isolation,) = needs.prepare(repo, where, [need])
    order = order._replace(isolation=isolation)
    if not where.cluster:
        return _here(repo, order)
    from gitloop.execution import cluster

    sent = _state(repo, order.worktree)
    copies = Copies.of(repo, target, config.worktree.copy).only([] if order.read_only else config.cluster.copy)
    name, email = repo.identity()
    identity = {
        "GIT_AUTHOR_NAME": name,
        "GIT_AUTHOR_EMAIL": email,
        "GIT_COMMITTER_NAME": name,
        "GIT_COMMITTER_EMAIL": email,
    }
    bring_back = partial(_bring_back, repo, order, sent)
    remote_job = cluster.RemoteJob(
        where.cluster,
        order.label,
        order.log,
        [sent.work],
        target,
        need.resources,
        on_news=order.on_sample,
        salvage=bring_back,
    )
    # The callback can't be pickled, and the node puts in its own.
    sendable = order._replace(on_sample=print, variables=order.variables | identity)
    prepared = WorktreeConfig() if order.read_only else config.worktree
    payload = copies.payload(config.cluster.env)
    return bring_back(
        cluster.send(repo, remote_job, _on_node, sendable, order.brief.read_bytes(), sent, prepared, payload)
    )


def _here(repo: Repo, order: Order) -> Report:
    worker = order.terms.worker
    with TemporaryDirectory(prefix="gitloop-scratch-") as scratch:
        launcher = Launcher(repo, order, Path(scratch).resolve())
        report = commands.run(worker.run, launcher) if worker.run else agent.run(launcher)
    return report._replace(worker=replace(report.worker, **order.isolation.stamp()))


def _state(repo: Repo, worktree: Worktree) -> _State:
    head = worktree.git.text("rev-parse", "HEAD")
    tree = snapshot.working_trees(worktree, worktree.git, repo.tree(head))[1]
    return _State(head, head if tree == repo.tree(head) else repo.scratch_commit(tree, head))


def _on_node(
    session: "NodeSession", order: Order, brief: bytes, sent: _State, config: WorktreeConfig, payload: Payload
) -> _Returned:
    repo = session.repo
    copies = payload.open(session.folder / "copies")
    report = None
    pool = gate_worktree.NODE_READERS if order.read_only else gate_worktree.NODE_WORKERS
    with gate_worktree.lease(repo, pool) as gate:
        port = gate.prepare(sent.work, config, copies, order.isolation, payload.variables)["GITLOOP_PORT"]
        worktree = worktrees.at(repo, gate.path)
        assert worktree
        worktree.git.run("reset", "-q", "--soft", sent.head)
        provision.hide(repo, worktree)
        files.write_atomically(session.folder / "brief.md", brief)

        def tell(sample: Sample) -> None:
            session.news = replace(sample, processes=[])  # they would name other processes on the coordinator

        order = order._replace(
            worktree=worktree,
            variables=payload.variables | order.variables | {"GITLOOP_PORT": port},
            brief=session.folder / "brief.md",
            log=session.log,
            secret_files=list(copies.paths.values()),
            on_sample=tell,
        )
        conflicts = files.manifest(gate.path, order.conflicts)
        with own_repository.used(repo, worktree) as own:  # the worker's commits are there
            own_repo = Repo(own.git_dir, own.git_dir, own.path)
            inside = _submodules(repo, own)
            with suppress(KeyboardInterrupt):  # its work goes back all the same
                report = _here(repo, order)
                report = report._replace(worker=replace(report.worker, node=session.name))
            state = sent if order.read_only or not own.exists else _state(own_repo, own)
            touched = [name for name in conflicts if not files.is_unchanged(gate.path, name, conflicts)]
            lost = [name for name, found in _submodules(repo, own).items() if found != inside.get(name)]
            if report and lost and not order.read_only:
                reason = f"it changed the submodule {listing(lost)}, and that can't come back from a node"
                report = report._replace(code="worker-failed", reason=reason, may_retry=False)
                state = sent
            pack = b"".join(packs.pieces(own_repo, [state.work], [sent.work])) if state != sent else b""
    return _Returned(report, session.news, state, pack, touched)


def _submodules(repo: Repo, worktree: Worktree) -> dict[str, tuple[list[str], bool]]:
    """What each holds that exists nowhere else."""
    return {
        str(inner.path.relative_to(worktree.path)): (
            worktree_files.modified(inner),
            submodules.has_own_commits(inner.git_dir, seed),
        )
        for inner, seed in submodules.checked_out(worktree, repo.common)
    }


def _bring_back(repo: Repo, order: Order, sent: _State, returned: _Returned) -> Report:
    """Leave the task's worktree as if the worker had been at work in it."""
    worktree = order.worktree
    state = returned.state
    if returned.sample:
        order.on_sample(returned.sample)
    if state != sent:
        packs.unpack(repo, returned.pack)
        with signals.uninterrupted():
            _update_files(repo, worktree, sent.work, state.work)
            if not worktree.operation and worktree.git.text("rev-parse", "HEAD") == sent.head:
                _save_staged(repo, worktree, sent, state)
                worktree.git.run("reset", "-q", state.head)
    for name in set(returned.touched).intersection(order.conflicts):
        with suppress(FileNotFoundError):
            os.utime(worktree.path / name, follow_symlinks=False)
    return returned.report or Report(order.terms.for_receipt(), "cancelled", "its node stopped it", may_retry=True)


def _update_files(repo: Repo, worktree: Worktree, old: str, new: str) -> None:
    with trees.private_index(worktree.git) as (git, _):
        git.run("read-tree", old)
        git.run("update-index", "-q", "--refresh", check=False)
        if git.succeeds("read-tree", "-n", "-m", "-u", old, new):
            changes = trees.changes(repo, old, new)
            arriving = [change.path for change in changes if change.added and change.after.mode != trees.SUBMODULE]
            if kept := clearing.make_way(repo, worktree, arriving, trees.entries(repo, old)):
                progress.warn(f"The node's work replaces ignored files, now saved in {kept}")
            with clearing.rewriting(repo, worktree, old, [change.path for change in changes]):
                if git.succeeds("read-tree", "-m", "-u", old, new):
                    return
    saved = _save_commit(repo, new)
    message = f"edits in its worktree are in the way of the node's work, which is saved as {saved}"
    raise LoopError("worker-failed", message, command("git", "show", saved))


def _save_staged(repo: Repo, worktree: Worktree, sent: _State, returned: _State) -> None:
    """If the index holds a version of some file that no commit has, and that the node was not sent."""
    staged = worktree.git.text("write-tree", check=False)
    if not staged:
        return
    others = (sent.head, sent.work, returned.work)
    unique = set.intersection(*(set(trees.changed_paths(repo, each, staged)) for each in others))
    if unique:
        saved = _save_commit(repo, repo.scratch_commit(staged, sent.head))
        progress.warn(f"The node's work replaces what was staged of {listing(sorted(unique))}, now saved as {saved}")


def _save_commit(repo: Repo, commit: str) -> str:
    name = _RETURNED + commit[:12]
    refs.write(repo, name, commit)
    return name
