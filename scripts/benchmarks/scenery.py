"""Scratch repositories for the benchmarks."""

import os
import subprocess
from pathlib import Path

from msgspec.structs import replace

from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.record import Escape, Link
from gitloop.git.repo import Repo
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import sealed
from gitloop.receipts.store import Receipts
from gitloop.records import new_id, now

ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
ENV |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def run(cwd: Path, *argv: str | Path, input: str = "", check: bool = True) -> str:
    done = subprocess.run(argv, cwd=cwd, env=ENV, input=input, capture_output=True, text=True, errors="replace")
    assert not (check and done.returncode), f"{argv}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


def gitloop(cwd: Path, *arguments: str, check: bool = True) -> str:
    return run(cwd, "gitloop", *arguments, "--json", check=check)


def project(folder: Path, config: str, files: dict[str, str] | None = None) -> Path:
    repo = folder / "repo"
    for name, text in ({".gitloop/config.toml": config} | (files or {})).items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text)
    run(repo, "git", "init", "-qb", "main")
    for key, value in (("user.name", "Bench"), ("user.email", "bench@example.com"), ("gc.auto", "0")):
        run(repo, "git", "config", key, value)
    run(repo, "sh", "-c", "git add -A && git commit -qm Begin")
    return repo


def long_history(folder: Path, receipts: int, records: int) -> Path:
    """One real landing, whose receipt is the pattern for the others: real ones would take an hour."""
    path = project(folder, '[checks.unit]\nrun = "seq 100"\n')
    run(path, "sh", "-c", "git switch -qc a && echo a > a && git add a && git commit -qm A && git switch -q main")
    gitloop(path, "land", "a")
    repo = Repo(path / ".git", path / ".git", path)
    (first,) = Receipts(repo).skim()
    person = "committer Bench <bench@example.com> 1800000000 +0000"

    def data(text: str) -> str:
        return f"data {len(text)}\n{text}\n"

    stream = [f"reset refs/heads/main\nfrom {first.commit}\n"]
    for number in range(receipts - 1):
        stream.append(f"commit refs/heads/main\n{person}\n{data(f'Change {number}')}")
        stream += [f"M 644 inline src/{(number + 70 * n) % 200}.py\n{data(f'x = {number}')}" for n in range(3)]
    run(path, "git", "fast-import", "--quiet", input="".join(stream))
    notes = f"refs/notes/gitloop/receipts\n{person}\n{data('Notes')}from {repo.ref('refs/notes/gitloop/receipts')}\n"
    stream, commits, files = [f"commit {notes}"], repo.commits("main", f"^{first.commit}"), []
    for place, commit in enumerate(commits):
        base = repo.parents(commit)[0]
        # Only the newest need true fingerprints; the others' are as long.
        files = (
            fingerprints(repo, base, commit) if place < 100 else [replace(f, fingerprint=new_id() * 4) for f in files]
        )
        own = {"commit": commit, "head": commit, "commits": [commit], "base": base, "tree": repo.tree(commit)}
        own |= {"checked_commit": commit, "checked_tree": own["tree"]}
        receipt = replace(first, id=new_id(), name=f"task-{place}", files=files, **own)
        stream.append(f"N inline {commit}\n{data(sealed(receipt).decode())}")
        if place < records:
            link, paths = Link("gated", None, receipt.id, "commit", commit), [file.path for file in files]
            said = {"summary": f"Mend {place}", "lesson": "Mind the edge", "label": "scenario", "worker": "Bench"}
            store.write(path, Escape(id=new_id(), at=now(), of=commit, link=link, paths=paths, **said))
    run(path, "git", "fast-import", "--quiet", input="".join(stream))
    run(path, "sh", "-c", "git reset -q --hard && git add -A && git commit -q --allow-empty -m Ledger")
    return path
