"""What each command prints and what gitloop stores, word for word. Ids, times, ports and paths are masked.

After a change that is meant to alter them: `GOLDEN=write scripts/test-slow -k golden`, and read the diff.
"""

import json
import os
import re
from pathlib import Path

import pytest
from harness import CHECK, CONFIG, LINES, SMOKE, UNIT
from release import TOUR, unpack

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
MASKS = [
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?Z?)?", "TIME"),
    (r"\d{8}-\d{6}-(.*?)-[0-9a-f]{6}\.log", r"\1.log"),
    (r"\d\d:\d\d:\d\d", "TIME"),
    (r"\d{4}-\d\d(-\d\d)?", "DATE"),
    (r"\b[0-9a-f]{6,64}\b", "ID"),
    (r"\b\d+(\.\d+)? ?m?s\b", "DURATION"),
    (r"port \d+", "port PORT"),
    (r"git version \S+", "git version VERSION"),
    (r"(?<=\S)  +", "  "),
]
VARYING = re.compile(r".*(_ms|seconds|days|port|pid|cpu|memory|supervisor|confidence)|owner|process")


def mask(text, home):
    text = text.replace(str(home.path), "/HOME")
    for pattern, replacement in MASKS:
        text = re.sub(pattern, replacement, text)
    return text


def steady(value):
    if isinstance(value, dict):
        return {key: "VARIES" if VARYING.fullmatch(key) and item else steady(item) for key, item in value.items()}
    return list(map(steady, value)) if isinstance(value, list) else value


def show(value):
    return json.dumps(steady(value), sort_keys=True, ensure_ascii=False)


class Transcript:
    def __init__(self, repo, home, form):
        self.repo, self.home, self.form, self.parts = repo, home, form, []
        # Whether an agent is installed must not show.
        folders = {os.path.dirname(repo.sh(f"command -v {name}").out.strip()) for name in ("gitloop", "git", "grep")}
        repo.env["PATH"] = os.pathsep.join(sorted(folders, key=len, reverse=True))

    def loop(self, words, where=None):
        folder = where or self.repo
        if self.form == "json":
            ran = folder.loop(*words.split())
            said = show(ran.json) if not words.startswith("schema") else ""
        else:
            ran = folder.text(*words.split())
            # A run's progress depends on which task is quicker, and docs/schemas has the schemas.
            said = "" if words.startswith("schema") else ran.out + ("" if words == "resume" else ran.err)
        self.parts.append(f"$ git loop {words}\n{said.rstrip()}\nexit {ran.status}\n")

    def shell(self, script):
        """For the hooks."""
        ran = self.repo.sh(script, check=False)
        self.parts.append(f"$ {script}\n{(ran.out + ran.err).rstrip()}\nexit {ran.status}\n")

    def stored(self):
        """All the notes, and the records under refs/gitloop/."""
        repo, records = self.repo, []
        for ref in repo.refs("refs/notes/gitloop"):
            for blob in repo.git("notes", f"--ref={ref}", "list").split()[::2]:
                records += [(ref, line) for line in repo.git("cat-file", "blob", blob).splitlines()]
        for ref in repo.refs():
            if repo.git("cat-file", "-t", ref) == "tag":
                records.append((ref, repo.git("cat-file", "tag", ref).partition("\n\n")[2]))
        self.parts += sorted({mask(f"{ref} {show(json.loads(line))}", self.home) for ref, line in records})

    def compare(self, name):
        path, text = HERE / f"{name}.txt", mask("\n".join(self.parts), self.home) + "\n"
        self.parts = []
        if os.environ.get("GOLDEN") == "write":
            path.write_text(text)
        assert text.splitlines() == path.read_text().splitlines()


@pytest.mark.parametrize("form", ["json", "text"])
def test_every_command(home, form):
    repo = unpack("0.1.0", home)
    repo.sh("touch ../shop.loop/_saved/*")  # or it would have expired
    transcript = Transcript(repo, home, form)
    for step in (" ".join(each.split()) for each in TOUR.split("|")):
        task, _, words = step.rpartition(": ")
        transcript.loop(words, repo.at(f"../shop.loop/{task}") if task else None)
    transcript.compare(f"commands.{form}")


@pytest.mark.parametrize("form", ["json", "text"])
def test_every_verdict(repo, home, form):
    lint = '[checks.lint]\nrun = "! grep -rn --include=*.txt UGLY ."\nstage = "commit"\nretries = 0\n'
    tests = '[checks.tests]\nrun = "sh tests/run"\ntests = ["tests/"]\nretries = 0\n'
    repo.configure(UNIT + lint + tests + SMOKE, {"tests/run": "test -e app.txt\n"})
    repo.loop("init")
    changes = {
        "good": {"app.txt": LINES.replace("line 1\n", "good\n")},
        "clash": {"app.txt": LINES.replace("line 1\n", "clash\n")},
        "bad": {"bad.txt": "BROKEN"},
        "late": {"late.txt": "LATE"},
        "script": {"check.sh": f"{CHECK}\n"},
        "weak": {"tests/run": "true\n", "app.txt": None},
        "config": {CONFIG: "nonsense"},
        "last": {"last.txt": "x"},
    }
    tasks = {name: repo.task(name, files, "--intent", f"Do {name}") for name, files in changes.items()}
    transcript = Transcript(repo, home, form)
    for words in (
        "check good",
        "check bad",
        "check weak",
        "land weak --keep --no-cache",
        "land config --approve",
        "land good clash bad late script last",
        "status",
        "land script --approve",
        "rollback last",
        "rollback last",
    ):
        transcript.loop(words)
    repo.write({"last.txt": "in the way"})
    transcript.loop("land last")
    repo.write({"last.txt": None})
    transcript.loop("land last")
    repo.commit({"last.txt": "edited since"})
    transcript.loop("rollback last")
    repo.branch("fine", {"fine.txt": "x", "check.sh": CHECK})
    transcript.shell("git merge -q --no-ff fine")
    transcript.shell("git merge -q --no-ff loop/bad")
    transcript.shell("echo UGLY > ugly.txt && git add ugly.txt && git commit -qm Ugly; git rm -qf ugly.txt")
    tasks["bad"].commit({"bad.txt": "mended"})
    repo.commit({"red.txt": "BROKEN"})
    transcript.loop("land bad")
    repo.configure('[checks.unit]\nrun = ["no-such-program"]\n', {"red.txt": None})
    transcript.loop("land bad")
    transcript.loop("log")
    transcript.compare(f"verdicts.{form}")
    if form == "json":
        transcript.stored()
        transcript.compare("stored")
