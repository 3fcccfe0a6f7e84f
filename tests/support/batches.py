"""Many branches at once, and checks that count their runs."""

import json

from harness import runs


def counted(name, run, more="retries = 0\n"):
    return f"[checks.{name}]\nrun = {json.dumps(f'echo >> ~/{name}; {run}')}\n{more}"


def count(repo, name="unit"):
    return runs(repo.path.parent / "home" / name)


def branches(repo, changes):
    """Quickly. Each is a branch's files."""
    stream = ""
    for name, files in changes.items():
        stream += (
            f"commit refs/heads/{name}\ncommitter T <t@example.com> 1800000000 +0000\ndata 1\nx\nfrom {repo.rev()}\n"
        )
        stream += "".join(f"M 644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items())
    repo.write({"../import": stream.encode()})
    repo.sh("git fast-import --quiet < ../import")
    return list(changes)


def numbered(repo, total, **texts):
    return branches(repo, {f"b{n}": {f"b{n}.txt": texts.get(f"b{n}", "fine")} for n in range(total)})


def codes(ran):
    return {
        each["name"]: each["code"] or each["outcome"] for each in ran.data["results"] if each["outcome"] != "landed"
    }
