"""gitloop's commands, some of them killed, mixed with the user's own. The promises are checked after each step."""

import itertools
import shutil
import sys
from collections import Counter

import pytest
from fuse import init_with_hooks
from harness import LINES, SMOKE, UNIT, Folder, finish
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from promises import IS_SOAK, assert_green, assert_nothing_waits, recover

pytestmark = pytest.mark.slow
WHICH = st.integers(0, 11)
# Where a user may write what git doesn't store. Some of these places look like installs or build output.
PLACES = st.sampled_from(["", "build/", "node_modules/left-pad/", "venv/", "kept/", "__pycache__/"])
IGNORED = "*.log\n.env\nbuild/\nnode_modules/\nvenv/\nkept/\n__pycache__/\n"
WORKTREE = """
[worktree]
copy = [".env"]
keep = ["kept/"]
setup = "test ! -e no-setup.md && mkdir -p node_modules/left-pad venv && touch venv/pyvenv.cfg node_modules/left-pad/a"
"""
TEARDOWN = 'teardown = "for each in *.log .env; do test ! -e $each || echo gone > $each; done; rm -rf build kept"\n'
FUSES = st.none() | st.integers(0, 45)
WORDS = st.sampled_from(["fine", "fine", "fine", "BROKEN", "LATE"])


class Team(RuleBasedStateMachine):
    def __init__(self, repo, kept, counts):
        super().__init__()
        self.repo, self.root, self.kept, self.counts = repo, repo.path.parent, kept, counts
        shutil.rmtree(self.root)
        repo.at(kept).sh(f"cp -a before {self.root}")
        self.numbers, self.commits, self.by_hand = itertools.count(), set(), set()
        self.files, self.secrets, self.edits = {}, {}, {}  # contents by name: of tasks, ignored, and of the checkout
        self.staged = set()  # lines of staged versions that the working files lack
        self.outputs = set()  # lines that the clean filter strips
        self.left_behind = set()  # commits that only a reflog reaches
        self.long_lived = None  # the worktree that `adopt --all` took
        self.work = {}  # the files that each task has committed
        self.merged_by_hand = set()
        self.nested = set()  # the commits of repositories inside tasks
        self.library = repo.rev("main:vendor/lib")  # where the target has its submodule

    def tasks(self):
        return sorted(path.name for path in self.root.glob("shop.loop/t*"))

    def pick(self, which):
        if not self.tasks():
            self.start(None)
        name = self.tasks()[which % len(self.tasks())]
        return name, self.repo.at(f"../shop.loop/{name}")

    def armed(self, fuse):
        env = {"FUSE": str(fuse), "FUSE_LOG": str(self.kept / "writes"), "FUSE_ROOT": str(self.root)}
        return {} if fuse is None else env

    def loop(self, fuse, *args):
        ran = self.repo.loop(*args, **self.armed(fuse))
        self.counts["kills in the state machine"] += ran.status == -9
        assert ran.status in (0, 1, 2, 3, -9)
        if ran.status == -9:
            recover(self.repo)
        return ran

    def new_file(self, word, suffix="txt"):
        number = next(self.numbers)
        return {f"f{number}.{suffix}": f"{word} {number}\n"}

    def commit_in(self, task, files):
        """With all else that is there, but for the submodule: a worker who reverts its bump has made that change."""
        task.write(files)
        if "list.md" in task.git("diff", "--cached", "--name-only"):  # or this would overwrite the staged version
            task.git("commit", "-q", "--no-verify", "-m", "As staged")
        task.sh("git add -A -- . :!vendor && git commit -q --no-verify -m Work")
        return task.rev("HEAD")

    @initialize(
        strategy=st.sampled_from(["merge", "squash", "rebase"]),
        words=st.lists(WORDS, min_size=3, max_size=3),
        teardown=st.sampled_from(["", TEARDOWN]),
    )
    def begin(self, strategy, words, teardown):
        self.by_hand.add(self.repo.rev())  # the one that added the submodule
        self.repo.git("config", "filter.strip.clean", "sed /^output/d")
        files = {"mine.txt": "x", "book.nb": LINES, "list.md": LINES, ".gitattributes": "*.nb filter=strip\n"}
        config = f'strategy = "{strategy}"\n{UNIT}{SMOKE}{WORKTREE}{teardown}'
        self.by_hand.add(self.repo.configure(config, files | {".gitignore": IGNORED}))
        for which, word in enumerate(words):
            self.start(None)
            self.commit(which, word)

    @rule(fuse=FUSES)
    def start(self, fuse):
        assert self.loop(fuse, "start", f"t{next(self.numbers):03}").status in (0, -9)

    @rule(which=WHICH, word=WORDS)
    def commit(self, which, word):
        name, task = self.pick(which)
        self.commits.add(self.commit_in(task, new := self.new_file(word)))
        self.work.setdefault(name, set()).update(new)

    @rule(which=WHICH)
    def clash(self, which):
        """With other tasks, and with the user's edits."""
        self.commits.add(self.commit_in(self.pick(which)[1], {"mine.txt": f"theirs {next(self.numbers)}\n"}))

    @rule(which=WHICH)
    def mend(self, which):
        task = self.pick(which)[1]
        bad = task.git("grep", "-lE", "BROKEN|LATE", "--", "*.txt", check=False).out.split()
        self.commits.add(self.commit_in(task, {name: f"mended {name}\n" for name in bad} | self.new_file("fine")))

    @rule(which=WHICH, is_staged=st.booleans())
    def leave_work(self, which, is_staged):
        task, new = self.pick(which)[1], self.new_file("fine")
        task.write(new)
        self.files.update(new)
        if is_staged:
            task.git("add", *new)

    @rule(which=WHICH, place=PLACES)
    def write_an_ignored_file(self, which, place):
        new = {place + name: text for name, text in self.new_file("secret", "log").items()}
        self.pick(which)[1].write(new)
        self.secrets.update(new)

    @rule()
    def delete_the_original_of_a_copy(self):
        text = f"secret {next(self.numbers)}\n"
        self.repo.write({".env": text})
        self.start(None)
        self.repo.write({".env": None})
        self.secrets[text] = text

    @rule(which=WHICH)
    def run_the_notebook(self, which):
        task, line = self.pick(which)[1], f"output {next(self.numbers)}\n"
        task.write({"book.nb": task.read("book.nb") + line})
        task.git("add", "book.nb")
        self.outputs.add(line)

    @rule(which=WHICH)
    def stage_one_version_and_write_another(self, which):
        task, line = self.pick(which)[1], f"staged {next(self.numbers)}\n"
        if "list.md" not in task.git("diff", "--cached", "--name-only"):
            task.sh(f"printf '{line}' >> list.md && git add list.md && sed -i '$d' list.md")
            self.staged.add(line)

    @rule(which=WHICH)
    def take_a_commit_back(self, which):
        task = self.pick(which)[1]
        task.git("commit", "-q", "--no-verify", "--allow-empty", "--only", "-m", f"Idea {next(self.numbers)}")
        self.left_behind.add(task.rev("HEAD"))
        task.git("reset", "-q", "--soft", "HEAD^")

    @rule(which=WHICH, fuse=FUSES)
    def update(self, which, fuse):
        """After the target has changed the files that hold stripped output and staged versions."""
        name, task = self.pick(which)
        self.repo.sh(f"sed -i '1s/.*/first {next(self.numbers)}/' book.nb list.md")
        self.repo.git("commit", "-qm", "Direct", "book.nb", "list.md")
        self.by_hand.add(self.repo.rev())
        ran = self.loop(fuse, "update", name)
        if ran.status != -9 and ran.result["outcome"] == "stopped":
            task.sh("git add -u -- . :!vendor && git commit -q --no-verify --no-edit")

    @rule(which=WHICH, fuse=FUSES)
    def restore_with_a_broken_setup(self, which, fuse):
        task = self.pick(which)[1]
        self.commits.add(self.commit_in(task, {"no-setup.md": ""}))
        self.drop(which, None, fuse)
        self.commits.add(self.commit_in(task, {"no-setup.md": None}))

    @rule(which=WHICH, words=st.sampled_from(["land NAME", "gc", "drop NAME", "restore NAME"]))
    def with_its_drive_absent(self, which, words):
        name, task = self.pick(which)
        before = task.state()
        self.repo.sh(f"git worktree lock {task.path} && mv {task.path} ../away")
        self.loop(None, *words.replace("NAME", name).split())
        self.repo.sh(f"mv ../away {task.path} && git worktree unlock {task.path}")
        assert task.state() == before

    @rule(fuse=FUSES)
    def land_all_with_a_long_lived_branch(self, fuse):
        if not self.long_lived:
            self.repo.git("worktree", "add", "../develop", "-b", "develop")
            self.long_lived = self.repo.at("../develop")
            self.loop(None, "adopt", "--all")
        self.commits.add(self.commit_in(self.long_lived, self.new_file("fine")))
        self.loop(fuse, "land", "--all")

    @rule()
    def purge_from_a_fresh_clone_at_the_same_path(self):
        home = self.repo.at("..")
        home.sh("mv shop older && git clone -q older shop")
        assert self.repo.loop("gc", "--purge").data["expired"] == []
        home.sh("rm -rf shop && mv older shop")

    @rule(which=WHICH)
    def merge_the_target(self, which):
        task = self.pick(which)[1]
        if "output" in task.read("book.nb") or task.git("diff", "--cached", "--name-only"):
            return  # git itself would overwrite the output, and unstage the rest if it gave up
        if task.git("merge", "-q", "main", check=False).status:
            task.git("merge", "--abort", check=False)

    @rule(which=st.lists(WHICH, min_size=1, max_size=3), fuse=FUSES, keep=st.booleans())
    def land(self, which, fuse, keep):
        ran = self.loop(fuse, "land", *(self.pick(each)[0] for each in which), *["--keep"] * keep)
        for result in ran.data["results"] if ran.status != -9 else ():
            self.counts[f"landings {result['outcome']}"] += 1
            is_in_the_way = result["code"] == "checkout-busy" and "mine.txt" in self.edits
            assert result["outcome"] in ("landed", "unchanged", "rejected", "rolled-back") or is_in_the_way
            if result["outcome"] in ("landed", "unchanged"):
                assert self.work.get(result["name"], set()) <= set(self.repo.files())

    @rule(fuse=FUSES)
    def roll_back(self, fuse):
        self.loop(fuse, "rollback")

    @rule(which=WHICH, fuse=FUSES, restoring=FUSES | st.just("not"))
    def drop(self, which, fuse, restoring):
        name, task = self.pick(which)
        as_it_is = task.state()  # which it keeps if the drop is called off
        before = self.with_its_submodule_updated(task)
        assert self.loop(fuse, "drop", name).status in (0, -9)
        if restoring != "not":
            if task.has(".") and task.state() != as_it_is:  # its teardown was cut short, so `restore` has to give it
                task = self.repo.at(self.loop(None, "restore", name).data["path"])
            if not task.has("."):
                self.loop(restoring, "restore", name)
            if not task.has("."):
                self.loop(None, "restore", name)
            assert self.without_setups_output(task.state()) in map(self.without_setups_output, (before, as_it_is))

    def without_setups_output(self, state):
        """Setup and `copy` add what a task lacked, as one does whose setup was broken."""
        made = ("node_modules/left-pad/a", "venv/pyvenv.cfg")
        status = [line for line in state["status"].splitlines() if not line.startswith("!!")]
        return state["staged"], status, {name: data for name, data in state["files"].items() if name not in made}

    def with_its_submodule_updated(self, task):
        """A checkout that a merge left behind is nobody's work, so it comes back at the commit that is staged."""
        state = task.state()
        commit = task.git("rev-parse", ":vendor/lib")
        library = self.repo.at("../library")
        state["status"] = "\n".join(line for line in state["status"].splitlines() if line != " M vendor/lib")
        for name in library.files(commit):
            state["files"][f"vendor/lib/{name}"] = library.sh(f"git show {commit}:{name}").out.encode()
        return state

    @rule(fuse=FUSES)
    def collect(self, fuse):
        assert self.loop(fuse, "gc").status in (0, -9)

    @rule()
    def commit_on_the_target(self):
        self.repo.write(new := self.new_file("fine"))
        self.repo.sh("git add {0} && git commit -qm Direct {0}".format(*new))
        self.by_hand.add(self.repo.rev())

    @rule(which=WHICH, option=st.sampled_from(["--ff", "--no-ff"]), fuse=FUSES)
    def merge_by_hand(self, which, option, fuse):
        user = Folder(self.repo.path, self.repo.env | self.armed(fuse))
        if user.git("merge", "-q", option, f"loop/{self.pick(which)[0]}", check=False).status:
            self.repo.git("merge", "--abort", check=False)
        recover(self.repo)
        self.merged_by_hand |= {path.name for path in self.repo.path.glob("app[0-9]*")}  # the hook only warns of them

    @rule()
    def revert_by_hand(self):
        newest = self.repo.loop("log", "-n1").data["receipts"]
        if (
            not newest
            or newest[0]["kind"] != "landing"
            or self.repo.rev(f"{newest[0]['commit']}^") != newest[0]["base"]
        ):
            return
        before = self.repo.rev()
        if self.repo.git("revert", "--no-edit", "-m1", newest[0]["commit"], check=False).status:
            self.repo.git("revert", "--abort", check=False)
        self.by_hand |= {self.repo.rev()} - {before}

    @rule(tracked=st.booleans())
    def edit_the_checkout(self, tracked):
        ((name, text),) = self.new_file("fine").items()
        self.edits["mine.txt" if tracked else name] = text
        self.repo.write(self.edits)

    @rule(which=WHICH, how=st.sampled_from(["true", "git add {name}", "git add {name} && git commit -qm Gitlink"]))
    def scaffold(self, which, how):
        name, task = f"app{next(self.numbers)}", self.pick(which)[1]
        task.git("init", name)
        self.nested.add(task.at(name).commit(self.new_file("fine", "code")))
        task.sh(how.format(name=name))

    @rule(which=WHICH)
    def follow_the_advice(self, which):
        """On uncommitted work and nested repositories, as an agent would."""
        for _ in range(2):
            result = self.repo.loop("check", self.pick(which)[0]).result
            if result["code"] in ("uncommitted", "nested-repository"):
                self.repo.sh(result["next"][0])

    @rule()
    def bump_the_submodule(self):
        self.library = self.repo.at("../library").commit(self.new_file("fine", "code"))
        self.repo.sh("git -C vendor/lib fetch -q && git -C vendor/lib checkout -q origin/main")
        self.repo.git("commit", "-qm", "Bump", "vendor/lib")
        self.by_hand.add(self.repo.rev())

    @rule(which=WHICH, words=st.sampled_from(["status", "gc", "land NAME", "drop NAME", "restore NAME"]), fuse=FUSES)
    def work_in_a_copy(self, which, words, fuse):
        """It is made while a start may be unfinished, and shares the original's folder for worktrees."""
        name, task = self.pick(which)
        before = task.state()
        self.repo.loop("start", f"t{next(self.numbers):03}", **self.armed(fuse))
        self.repo.sh("cp -r . ../copy")
        copy = self.repo.at("../copy")
        copy.git("config", "loop.worktrees", self.root / "shop.loop")
        assert copy.loop(*words.replace("NAME", name).split()).status in (0, 1, 2, 3)
        self.repo.sh("rm -rf ../copy")
        recover(self.repo)
        assert task.state() == before

    @rule(which=WHICH, words=st.sampled_from(["land NAME", "gc"]))
    def with_a_live_process(self, which, words):
        name, task = self.pick(which)
        server = task.launch(["sleep", "600"])
        self.loop(None, *words.replace("NAME", name).split())
        assert task.has("app.txt")
        server.kill()
        finish(server)

    @rule()
    def prune(self):
        self.repo.sh("git reflog expire --expire-unreachable=now --all && git gc -q --prune=now")
        self.left_behind.clear()  # the user has given them up

    @rule()
    def delete_the_live_folder(self):
        before = recover(self.repo)
        self.repo.sh("rm -rf .git/gitloop")
        assert recover(self.repo) == before

    @invariant()
    def promises_hold(self):
        repo = self.repo
        self.counts["steps of the state machine"] += 1
        assert_green(repo)
        assert_nothing_waits(repo)
        gitlinks = [line.split()[2:] for line in repo.git("ls-tree", "-r", "main").splitlines() if " commit " in line]
        assert [link for link in gitlinks if link[1] not in self.merged_by_hand] == [[self.library, "vendor/lib"]]
        assert {name: repo.read(name) for name in self.edits} == self.edits
        assert {line[3:] for line in repo.git("status", "--porcelain").splitlines()} == self.edits.keys()
        self.nothing_is_lost()
        moves = [*repo.receipts(), *repo.receipts("rollback")]
        assert len(moves) == len({each["commit"] for each in moves})
        assert {gap["commit"] for gap in repo.loop("verify").data["gaps"]} == self.by_hand

    def nothing_is_lost(self):
        """Every byte that a user wrote is in a worktree or its index, on a ref, or among the saved files."""
        repo = self.repo
        assert self.commits <= set(repo.git("rev-list", "--all").split())
        assert self.left_behind <= set(repo.git("rev-list", "--all", "--reflog").split())
        listing = "git rev-list --objects --all --indexed-objects --no-object-names | git cat-file --batch"
        in_git = set(repo.sh(listing).out.splitlines(keepends=True))
        on_disk = self.lines_in(self.root.glob("shop.loop/[!_]*")) | self.lines_in(self.root.glob("shop.loop/_saved/*"))
        assert set(self.files.values()) <= on_disk | in_git
        assert self.staged <= in_git
        assert self.outputs <= on_disk
        assert set(self.secrets.values()) <= on_disk - in_git
        assert not self.long_lived or self.long_lived.git("branch", "--show-current") == "develop"
        repositories = self.root.glob("shop.loop/**/app*/.git")
        heads = (self.repo.git("--git-dir", each, "rev-parse", "HEAD", check=False) for each in repositories)
        assert self.nested <= {head.out.strip() for head in heads if head.status == 0}

    def lines_in(self, folders):
        paths = (path for folder in folders for path in folder.rglob("*") if ".git" not in path.parts)
        return {line for path in paths if path.is_file() for line in path.read_text().splitlines(keepends=True)}

    def teardown(self):
        """What is saved comes back through `restore`, so that the user's ignored files are all in tasks again."""
        if sys.exception() or not self.secrets:
            return
        for each in self.repo.loop("status").data["saved"]:
            assert self.repo.loop("restore", each["name"]).status == 0
        assert set(self.secrets.values()) <= self.lines_in(self.root.glob("shop.loop/[!_]*"))


@pytest.mark.parametrize("number", range(4 if IS_SOAK else 2))
def test_the_promises_hold_after_each_step(with_submodule, tmp_path_factory, number, record_property):
    repo = with_submodule
    init_with_hooks(repo)
    kept, counts = tmp_path_factory.mktemp("kept"), Counter()
    repo.sh(f"cp -a {repo.path.parent} {kept}/before")
    size = (
        {"max_examples": 15, "stateful_step_count": 40} if IS_SOAK else {"max_examples": 3, "stateful_step_count": 15}
    )
    chosen = settings(**size, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(seed(number)(lambda: Team(repo, kept, counts)), settings=chosen)
    record_property("figures", dict(counts))
