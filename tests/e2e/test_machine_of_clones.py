"""Two clones of one remote, one without gitloop, use plain git at random. Each suggested command is run unread.

Every commit adds a file of its own, so the files on a branch say whose work it has.
"""

import itertools
import shutil
from collections import Counter

import pytest
from fuse import init_with_hooks
from harness import SMOKE, UNIT
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from promises import IS_SOAK

pytestmark = pytest.mark.slow
WHICH = st.integers(0, 11)
WHO = st.sampled_from(["gated", "plain"])
WORDS = st.sampled_from(["fine"] * 5 + ["BROKEN", "LATE"])
PULLS = st.sampled_from(["--no-rebase", "--rebase"])


def one_of(choices, which):
    return choices[which % len(choices)] if choices else None


class Clones(RuleBasedStateMachine):
    def __init__(self, repo, kept, counts):
        super().__init__()
        self.root, self.counts = repo.path.parent, counts
        shutil.rmtree(self.root)
        repo.at(kept).sh(f"cp -a before {self.root}")
        self.gated, self.plain, self.origin = repo, repo.at(self.root / "plain"), repo.at(self.root / "origin.git")
        self.numbers = itertools.count()
        self.written = set()  # lines that were committed in the clone with gitloop
        self.leaks, self.purged = [], set()  # names of files
        self.is_in_order = True  # until a cherry-pick puts an old landing on top

    def git(self, who, script):
        """As a person would: what conflicts is given up."""
        clone = getattr(self, who) if isinstance(who, str) else who
        ran = clone.sh(script, check=False)
        print(f"$ ({clone.path.name}) {script} -> {ran.status}\n{ran.out}{ran.err}")
        if ran.status:
            self.give_up(clone)
        return not ran.status

    def give_up(self, clone):
        clone.sh("for each in rebase merge cherry-pick revert; do git $each --abort; done; true")

    def loop(self, *args):
        """With its advice, and the advice that this leads to when it is run again."""
        for _ in range(3):
            ran = self.gated.loop(*args)
            self.follow(ran.json["next"])
            if ran.status != 3:
                break
        return ran

    def follow(self, commands):
        for command in commands:
            self.counts["suggested commands that were run"] += 1
            self.git(self.gated, command)
        for task in self.tasks().values() if commands else ():
            self.give_up(task)

    def tasks(self):
        return {path.name: self.gated.at(path) for path in sorted(self.root.glob("*.loop/t*"))}

    def pick(self, which):
        if not self.tasks():
            self.start("fine", True)
        return one_of(list(self.tasks().items()), which)

    def commit(self, folder, word, prefix="f"):
        name = f"{prefix}{next(self.numbers)}.txt"
        folder.commit({name: f"{word} {name}\n"}, f"Add {name}")
        if folder is not self.plain and prefix == "f":
            self.written.add(f"{word} {name}")
        return name

    def has_purged(self, clone, *revs):
        return self.purged & set(clone.git("log", "--format=", "--name-only", "-m", *revs).split())

    def logged(self):
        return self.gated.loop("log").data["receipts"]

    @initialize(strategy=st.sampled_from(["merge", "squash", "rebase"]))
    def begin(self, strategy):
        self.gated.configure(f'strategy = "{strategy}"\n{UNIT}{SMOKE}')
        self.gated.git("push", "-qu", "origin", "main")
        self.plain.git("pull", "-q")
        self.land(0, True)

    @rule(word=WORDS, has_two=st.booleans())
    def start(self, word, has_two):
        task = self.gated.start(f"t{next(self.numbers):03}")
        for each in [word, "fine"][: 1 + has_two]:
            self.commit(task, each)

    @rule(which=WHICH, how=st.sampled_from(["true", "git loop update", "git merge -q main", "git rebase -q main"]))
    def work_on(self, which, how):
        task = self.pick(which)[1]
        self.git(task, how)
        bad = task.git("grep", "-lE", "BROKEN|LATE", "--", "*.txt", check=False).out.split()
        task.write({name: f"mended {name}\n" for name in bad})
        self.commit(task, "fine")

    @rule(which=WHICH, push=st.booleans())
    def land(self, which, push):
        self.loop("land", self.pick(which)[0], *["--push"] * push)

    @rule(word=WORDS, push=st.booleans())
    def land_new_work(self, word, push):
        self.start(word, True)
        self.land(-1, push)

    @rule(which=st.none() | WHICH, by=st.sampled_from(["name", "id", "commit"]))
    def roll_back(self, which, by):
        repo = self.gated
        landings = sorted(repo.receipts(), key=lambda each: each["at"])
        named = None if which is None else one_of(landings, which)
        if named and by == "name":
            named = [each for each in landings if each["name"] == named["name"]][-1]
        logged = [each for each in self.logged() if each["kind"] == "landing"]
        ran = repo.loop("rollback", *([named[by]] if named else []))
        if "results" in ran.data and ran.result["outcome"] == "rolled-back":
            self.counts["rollbacks"] += 1
            (rollback,) = (each for each in repo.receipts("rollback") if each["commit"] == ran.result["rollback"])
            (undone,) = (each for each in landings if each["id"] == rollback["landing"])
            if not named:
                assert undone["id"] == logged[0]["id"]
                assert not self.is_in_order or undone["at"] == max(each["at"] for each in logged)
            else:
                assert undone[by] == named[by]
            files = {file["path"] for file in undone["files"] if not file["path"].startswith(".gitloop/")}
            added = {file["path"] for file in undone["files"] if file["status"] == "added"} & files
            assert set(repo.git("diff", "--name-only", f"{rollback['commit']}^!").split()) <= files
            assert added.isdisjoint(repo.files(rollback["commit"]))
        elif ran.status:
            self.counts["rollbacks that were refused"] += 1
        self.follow(ran.json["next"])

    @rule(who=WHO)
    def commit_directly(self, who):
        self.commit(getattr(self, who), "fine")

    @rule(who=WHO, how=PULLS)
    def pull(self, who, how):
        self.counts["pulls"] += self.git(who, f"git pull -q {how}")

    @rule(who=WHO, how=PULLS)
    def pull_and_push(self, who, how):
        """Not what was purged: that would be the person's own doing."""
        self.pull(who, how)
        if not self.has_purged(getattr(self, who), "HEAD"):
            self.git(who, "git push -q origin HEAD:main")

    @rule(how=PULLS, own=PULLS)
    def exchange(self, how, own):
        self.commit_directly("plain")
        self.pull_and_push("plain", how)
        self.pull("gated", own)

    @rule(push=st.booleans(), how=PULLS, own=PULLS, which=st.none() | WHICH)
    def roll_back_after_pulls(self, push, how, own, which):
        """Chance alone seldom puts these in a row."""
        self.land_new_work("fine", push)
        self.exchange(how, own)
        self.roll_back(which, "name")

    def some_commit(self, clone, which, *revs):
        """One of people's work."""
        commits = clone.git("rev-list", "-12", *revs, "--", "f*.txt").split()
        return one_of([each for each in commits if not self.has_purged(clone, f"{each}^!")], which)

    @rule(who=WHO, which=WHICH)
    def cherry_pick(self, who, which):
        clone = getattr(self, who)
        clone.git("fetch", "-q")
        commit = self.some_commit(clone, which, "--no-merges", "--branches", "--remotes")
        if commit and "BROKEN" not in clone.git("show", commit) and self.git(who, f"git cherry-pick {commit}"):
            self.is_in_order = False
            self.counts["cherry-picks"] += 1

    @rule(who=WHO, which=WHICH)
    def revert(self, who, which):
        clone = getattr(self, who)
        commit = self.some_commit(clone, which, "--first-parent", "HEAD")
        if commit and "leak" not in clone.git("diff", "--name-only", f"{commit}^", commit):
            self.counts["reverts"] += self.git(who, f"git revert -m1 --no-edit {commit}")

    @rule(who=WHO, how=PULLS)
    def leak(self, who, how):
        self.leaks.append(self.commit(getattr(self, who), "SECRET", "leak"))
        self.pull_and_push(who, how)
        self.pull("gated", how)

    @rule(who=WHO, keeps_merges=st.booleans())
    def force_push(self, who, keeps_merges):
        """The remote's main, made again without the leaks; or without any, its last commits."""
        clone = getattr(self, who)
        if not self.git(who, "git fetch -q && git worktree add -q --detach ../rewriting origin/main"):
            return
        place = clone.at("../rewriting")
        leaks = place.git("rev-list", "--full-history", "--no-merges", "HEAD", "--", "leak*").split()
        last = place.git("rev-list", "--first-parent", "-3", "HEAD", "--", "f*.txt").split()[-1:]
        base = place.git("merge-base", "--octopus", "HEAD", *(f"{each}^" for each in leaks or last))
        editor = "GIT_SEQUENCE_EDITOR=\"sed -i '/^pick .*Add leak/d'\""
        rebase = f"{editor} git rebase -qif {'--rebase-merges' * keeps_merges} {base}"
        if self.git(place, rebase) and not place.git("rev-list", "--full-history", "HEAD", "--", "leak*"):
            self.git(place, "git push -qf origin HEAD:main")
            self.purged |= set(place.git("log", "--format=", "--name-only", "-m", "ORIG_HEAD", "--", "leak*").split())
            self.counts["force-pushes"] += 1
        clone.git("worktree", "remove", "--force", place.path)
        self.git("plain", "git pull -q --rebase")

    @rule(which=WHICH)
    def rename_a_tasks_branch(self, which):
        self.counts["renames"] += self.git(self.pick(which)[1], f"git branch -m renamed-{next(self.numbers)}")

    @rule(who=WHO)
    def rename_the_target_and_back(self, who):
        clone = getattr(self, who)
        clone.git("branch", "-m", "trunk")
        if who == "gated":
            self.log_has_every_landing()
            assert set(self.tasks()) <= set(clone.tasks())
        clone.git("branch", "-m", "main")
        self.counts["renames"] += 1

    @rule(who=WHO)
    def rename_a_clone(self, who):
        clone = getattr(self, who)
        setattr(self, who, clone.at(clone.path.rename(self.root / f"{who}-{next(self.numbers)}")))
        assert set(self.tasks()) <= set(self.gated.tasks())
        self.counts["renames"] += 1

    @rule(command=st.sampled_from(["status", "log", "verify", "sync", "gc"]))
    def look(self, command):
        ran = self.gated.loop(command)
        self.follow([*ran.json["next"], *filter(None, (task["next"] for task in ran.data.get("tasks", ())))])

    @invariant()
    def log_has_every_landing(self):
        present, logged = set(self.gated.files("HEAD")), self.logged()
        assert len(logged) == len({each["id"] for each in logged})
        for landing in self.gated.receipts():
            added = {file["path"] for file in landing["files"] if file["status"] == "added"}
            # The same work may have landed several times.
            alike = [each for each in logged if added <= {file["path"] for file in each["files"]}]
            assert not added <= present or alike, landing

    @invariant()
    def nothing_is_lost_and_nothing_purged_is_back(self):
        self.counts["steps of two clones"] += 1
        assert not self.has_purged(self.origin, "--branches")
        # No rule drops a commit of this clone that is not a leak, so each must be on some ref.
        assert self.written <= {line[1:] for line in self.gated.git("log", "-p", "--all").splitlines()}


@pytest.mark.parametrize("number", range(4 if IS_SOAK else 2))
def test_plain_git_keeps_working(repo, clone, tmp_path_factory, number, record_property):
    clone("plain")
    init_with_hooks(repo)
    kept, counts = tmp_path_factory.mktemp("kept"), Counter()
    repo.sh(f"cp -a {repo.path.parent} {kept}/before")
    size = (
        {"max_examples": 12, "stateful_step_count": 40} if IS_SOAK else {"max_examples": 3, "stateful_step_count": 15}
    )
    chosen = settings(**size, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(seed(number)(lambda: Clones(repo, kept, counts)), settings=chosen)
    record_property("figures", dict(counts))
