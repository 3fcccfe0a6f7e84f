"""Commands to cut short, each with what must hold once it has been recovered and tried again."""

import shutil

import fuse
from harness import CONFIG, LINES, SMOKE, UNIT, Folder
from plans import plan
from promises import assert_accountable, assert_edits_intact, assert_green, assert_nothing_waits, edit_checkout, recover

CHANGE = {"new/cart.txt": "x", "app.txt": "new", "gone.txt": None, "long.txt": "many pages\n" * 2000}


class Scene:
    """`go` is what is killed, and run again after recovery. `stands` is what must then have landed."""

    command, stands, status = (), (), 0
    base = None  # the last commit that the scene itself made on the target

    def __init__(self, repo, clone):
        self.repo = repo

    def go(self, **env):
        return self.repo.loop(*self.command, **env)

    def again(self):
        self.go()

    def check(self):
        pass


class Start(Scene):
    command = ("start", "cart")

    def check(self):
        task = self.repo.at("../shop.loop/cart")
        assert task.has("build/made")
        assert task.has(".env")
        assert not task.git("status", "--porcelain")


class Land(Scene):
    command, stands = ("land", "cart"), ("cart",)

    def __init__(self, repo, clone):
        self.repo = repo
        repo.task("cart", CHANGE).write({"notes.log": "mine"})

    def check(self):
        self.repo.loop("gc")
        assert self.repo.tasks() == {}
        assert self.repo.read("app.txt") == "new"
        assert [each.read_text() for each in self.repo.path.parent.glob("shop.loop/_saved/*/notes.log")] == ["mine"]


class Batch(Scene):
    command, stands, status = ("land", *"abcd"), ("a", "d"), 1

    def __init__(self, repo, clone):
        self.repo = repo
        for name, text in zip("abcd", ("x", "BROKEN", "LATE", "x"), strict=True):
            repo.branch(name, {f"{name}.txt": text})


class Push(Land):
    command = ("land", "cart", "--push")

    def __init__(self, repo, clone):
        super().__init__(repo, clone)
        repo.git("push", "-q", "origin", "main")

    def check(self):
        origin = self.repo.at("../origin.git")
        assert origin.rev() == self.repo.rev()
        assert origin.receipts() == self.repo.receipts()


class Rollback(Scene):
    command = ("rollback", "cart")

    def __init__(self, repo, clone):
        self.repo = repo
        repo.task("cart", CHANGE).write({"notes.log": "mine"})
        repo.land("cart")

    def check(self):
        if not self.repo.tasks():
            self.repo.loop("restore", "cart")
        task = self.repo.at("../shop.loop/cart")
        assert len(self.repo.receipts("rollback")) == 1
        assert (task.read("app.txt"), task.read("notes.log")) == (
            "new",
            "mine",
        )


class GoodMerge(Scene):
    text, stands = "x", ("side",)

    def __init__(self, repo, clone):
        self.repo = repo
        fuse.init_with_hooks(repo)
        self.head = repo.branch("side", {"side.txt": self.text})

    def go(self, **env):
        Folder(self.repo.path, self.repo.env | env).git("merge", "-q", "side")

    def again(self):
        pass  # the merge was made, so recovery alone must judge it


class BadMerge(GoodMerge):
    text, stands = "BROKEN", ()

    def check(self):
        assert self.repo.git("for-each-ref", "--format=%(objectname)", "refs/gitloop/undone") == self.head


class Drop(Scene):
    command = ("drop", "cart")

    def __init__(self, repo, clone):
        self.repo, self.task = repo, repo.task("cart", CHANGE)
        self.task.sh("echo a > app.txt && git add app.txt && echo b > app.txt && echo c > wip && echo d > notes.log")
        self.before = self.task.state()

    def check(self):
        assert self.repo.loop("restore", "cart").status == 0
        assert self.task.state() == self.before


class Restore(Drop):
    command = ("restore", "cart")

    def __init__(self, repo, clone):
        super().__init__(repo, clone)
        repo.loop("drop", "cart")

    def check(self):
        assert self.task.state() == self.before


class Teardown(Drop):
    """The user's bytes are in the task, or else `restore` brings them back."""

    def __init__(self, repo, clone):
        teardown = "teardown = 'rm wip; echo gone | tee app.txt notes.log'"
        repo.sh(f'printf "\\n%s" "{teardown}" >> {CONFIG} && git commit -qm Teardown {CONFIG}')
        self.base = repo.rev()
        super().__init__(repo, clone)

    def again(self):
        pass

    def check(self):
        if not self.task.has(".") or self.task.state() != self.before:
            assert self.repo.at(self.repo.loop("restore", "cart").data["path"]).state() == self.before


class Update(Scene):
    command = ("update", "cart")

    def __init__(self, repo, clone):
        self.repo, self.task = repo, repo.start("cart")
        self.task.sh("sed -i 's/line 10/staged/' app.txt && git add app.txt && sed -i 's/staged/edited/' app.txt")
        repo.sh("echo theirs | tee -a app.txt new.txt && git add new.txt && git commit -qm Theirs app.txt new.txt")
        self.base = repo.rev()

    def check(self):
        assert self.task.rev("HEAD") == self.base
        assert self.task.git("status", "--porcelain") == "MM app.txt"
        assert self.task.read("app.txt") == LINES.replace("line 10", "edited") + "theirs\n"
        assert self.task.show("app.txt", "") == LINES.replace("line 10", "staged") + "theirs"
        assert self.repo.refs("refs/gitloop/updating") == []


class Sync(Scene):
    command, stands = ("sync",), ("ours",)

    def __init__(self, repo, clone):
        self.repo = repo
        repo.git("push", "-q", "origin", "main")
        for each, name in ((other := clone("other"), "theirs"), (repo, "ours")):
            each.branch(name, {name: "x"})
            each.land(name)
        other.loop("sync")

    def check(self):
        for each in (self.repo, self.repo.at("../origin.git")):
            assert sorted(receipt["name"] for receipt in each.receipts()) == ["ours", "theirs"]


class Run(Scene):
    def __init__(self, repo, clone):
        self.repo = repo
        first = {"id": "a", "run": "if [ -e a.txt ]; then echo x; else echo BROKEN; fi > a.new; mv a.new a.txt"}
        self.command = ("run", plan(repo, first, {"id": "b", "run": "cp a.txt b.txt", "needs": ["a"]}))

    def again(self):
        ran = self.repo.loop("resume") if self.repo.refs("refs/gitloop/runs") else self.go()
        assert ran.status == 0
        self.stands = [task["name"] for task in ran.data["tasks"]]

    def check(self):
        assert self.repo.read("b.txt") == "x\n"
        assert self.repo.tasks() == {}


SCENES = [Start, Land, Batch, Push, Rollback, GoodMerge, BadMerge, Drop, Restore, Teardown, Update, Sync, Run]


class Stage:
    """Plays a scene again and again from the same beginning, a copy of which is in `kept`."""

    def __init__(self, repo, clone, kind, kept):
        setup = '[worktree]\ncopy = [".env"]\nsetup = "mkdir -p build; : > build/made"'
        repo.configure(UNIT + SMOKE + setup, {"gone.txt": "x"})
        repo.write({".env": "A=1\n"})
        edit_checkout(repo)
        self.repo, self.root, self.kept, self.base = repo, repo.path.parent, kept, repo.rev()
        self.scene = kind(repo, clone)
        self.base = self.scene.base or self.base
        repo.sh(f"cp -a {self.root} {kept}/before")

    def reset(self):
        shutil.rmtree(self.root)
        self.repo.at(self.kept).sh(f"cp -a before {self.root}")

    def assert_recovers(self):
        repo = self.repo
        recover(repo)
        assert_nothing_waits(repo)
        assert_green(repo)
        assert_edits_intact(repo)
        assert set(assert_accountable(repo, self.base).values()) <= {1}
        self.scene.again()
        self.scene.check()
        assert assert_accountable(repo, self.base) == dict.fromkeys(self.scene.stands, 1)
        assert_green(repo)
        assert_edits_intact(repo)
