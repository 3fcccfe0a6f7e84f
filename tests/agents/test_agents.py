"""Under scripts/test-agents these drive the real agents. Otherwise they replay what those once printed."""

import json
import os
import shlex
import socket
import sys
from pathlib import Path

import plans
import pytest
from harness import UNIT
from model import INPUT, MODELS, OUTPUT, Model, Step, run, say, settings, tool, write

pytestmark = pytest.mark.slow

MODE = os.environ.get("AGENTS", "replay")
HERE = Path(__file__).parent
INSTALLED = HERE.parent.parent / ".agents/node_modules/.bin"
ACP = {"acp-gemini": ["gemini", "--acp", "-m", MODELS["gemini"]], "acp-opencode": ["opencode", "acp"]}
OWN_FOLDERS = {name: [f"~/.{name}"] for name in ("claude", "codex", "gemini", "pi")}
OWN_FOLDERS["opencode"] = [f"~/{place}/opencode" for place in (".config", ".cache", ".local/share", ".local/state")]
# Inside the suite's own sandbox no /proc can be mounted, so gitloop's shares it. The rules for files are the same.
NESTED = """#!/bin/sh
for word; do shift; case $word in
    --unshare-all) set -- "$@" --unshare-user --unshare-net ;;
    --proc) set -- "$@" --ro-bind /proc ;;
    *) set -- "$@" "$word" ;;
esac; done
exec /usr/bin/bwrap "$@"
"""
CALL = INPUT + OUTPUT
PRICES = {"claude": 0.00045, "opencode": 0.11, "pi": 0.11}  # of one call


class Stage:
    def __init__(self, repo, agent, tape):
        self.repo, self.agent, self.model = repo, agent, None
        if MODE == "replay":
            if agent in ACP:
                pytest.skip("a two-way protocol can't be replayed")
        else:
            assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through scripts/test-agents"
            self.model = Model()
            files, variables = settings(self.model.url)
            repo.at("../home").write(files)
            repo.env.update(variables)
            if agent == "acp-opencode":  # by default it asks for nothing
                repo.env["OPENCODE_PERMISSION"] = '{"edit": "ask", "bash": "ask"}'
        if MODE != "live" and agent not in ACP:
            self._stand_in(tape)

    def _stand_in(self, tape):
        if MODE == "record":
            tape.unlink(missing_ok=True)
        words = [sys.executable, "-I", HERE / "tape.py", MODE, tape, INSTALLED / self.agent]
        self.repo.write({f"../bin/{self.agent}": f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n'})
        self.repo.env["PATH"] = f"{self.repo.path.parent}/bin:{self.repo.env['PATH']}"

    def script(self, *steps, served=None):
        if self.model:
            self.model.steps, self.model.served = list(steps), served

    def configure(self, more=""):
        own = f'agent = "acp"\nprogram = {json.dumps(ACP[self.agent])}' if self.agent in ACP else None
        own = own or f'agent = "{self.agent}"\nmodel = "{MODELS[self.agent]}"'
        self.repo.configure(f"{UNIT}[workers.w]\n{own}\n{more}")

    def run(self, **keys):
        return self.repo.loop("run", plans.plan(self.repo, {"id": "a", "worker": "w", "prompt": "Greet"} | keys))

    def last_heard(self):
        """All that the model was told at the last start; on a tape, the agent's prompt and arguments."""
        return json.dumps(self.model.requests[-1]) if self.model else self.repo.read("../home/starts").splitlines()[-1]


@pytest.fixture
def stage(repo, agent, request):
    made = Stage(repo, agent, HERE / "tapes" / f"{agent}-{request.function.__name__.split('_')[1]}.jsonl")
    yield made
    if made.model:
        made.model.shutdown()


def agents(*names):
    return pytest.mark.parametrize("agent", names or [*MODELS, *ACP])


@agents()
def test_landing_needs_no_worker_in_the_config(stage, repo, agent):
    stage.script(write("hello.txt", "hello\n"), run("./check.sh"), say('Done.\n```json\n{"summary": "Greets"}\n```'))
    if agent in (*ACP, "pi", "gemini"):  # no default model here
        stage.configure()
    ran = repo.loop("run", "-m", "Greet", "--worker", "w" if agent in (*ACP, "pi", "gemini") else agent)
    assert ran.status == 0
    assert ran.json["warnings"] == []
    assert repo.read("hello.txt") == "hello\n"
    (receipt,) = repo.receipts()
    usage = receipt["worker"]["usage"]
    assert receipt["claimed"]["summary"] == "Greets"
    assert "message" not in receipt["claimed"]
    assert repo.loop("show").data["receipt"]["claimed"]["message"].startswith("Done.")
    assert usage["tool_calls"] == 2
    assert ran.data["usage"] == usage
    if agent not in ACP:
        assert (usage["input_tokens"], usage["output_tokens"]) == (3 * INPUT, 3 * OUTPUT)
        assert (usage["cost"] is None, usage["cost_source"] is None) == (agent not in PRICES,) * 2
        assert usage["context_tokens"] == (None if agent == "gemini" else INPUT)


@agents()
def test_repair_resumes_and_counts_nothing_twice(stage, repo, agent):
    stage.script(write("a.txt", "BROKEN\n"), say("First try"), write("a.txt", "mended\n"), say("Second try"))
    stage.configure()
    assert stage.run().status == 0
    assert repo.read("a.txt") == "mended\n"
    heard = stage.last_heard()
    assert "a.txt:1:BROKEN" in heard
    assert (
        "First try" in heard
        if stage.model
        else {"--resume", "resume", "-s", "--session"} & set(json.loads(heard)["argv"][3:])
    )
    first, second = (repo.receipts(kind)[0]["worker"] for kind in ("judgement", "landing"))
    if agent not in ACP:
        assert first["usage"]["tokens"] == second["usage"]["tokens"] == 2 * CALL == second["total"]["tokens"] / 2
    if agent in PRICES:
        assert first["usage"]["cost"] == second["usage"]["cost"] == pytest.approx(2 * PRICES[agent])


@agents()
def test_calls_over_budget_stop_it_and_its_work_is_kept(stage, repo):
    stage.script(write("a.txt", "half\n"), run("git status"), run("git log"), run("git diff"), run("git show"))
    stage.configure("budget = { tool_calls = 2 }")
    (task,) = stage.run().data["tasks"]
    assert (task["state"], task["code"], task["attempts"]) == ("failed", "over-budget", 1)
    assert repo.show("a.txt", f"loop/{task['name']}") == "half"
    assert not repo.has("a.txt")
    allowance = repo.receipts("judgement")[0]["worker"]["budget"]["tool_calls"]
    assert allowance == {"asked": 2, "applied": 2, "why": "the worker's default"}


@agents("claude", "codex", "opencode", "pi")
def test_tokens_over_budget_stop_it(stage):
    stage.script(run("git status"), run("git log"), run("git diff"), run("git show"), run("git status -s"))
    stage.configure()
    (task,) = stage.run(budget={"tokens": CALL + 20}).data["tasks"]
    assert task["code"] == "over-budget"
    assert "budget.tokens" in task["reason"]
    assert task["usage"]["tokens"] > CALL + 20


@agents(*PRICES)
def test_cost_over_budget_stops_it_and_a_repair_may_have_more(stage, repo, agent):
    stage.script(write("a.txt", "BROKEN\n"), say("Try"), write("a.txt", "ok\n"), run("git log"), say("Done"))
    stage.configure()
    ran = stage.run(budget={"cost": 2.5 * PRICES[agent]}, repair_budget={"cost": 5.5 * PRICES[agent]})
    assert ran.status == 0
    assert ran.data["usage"]["cost"] == pytest.approx(5 * PRICES[agent])
    stage.script(run("git status"), run("git log"), run("git diff"), run("git show"), run("git status -s"))
    (task,) = stage.run(budget={"cost": 1.5 * PRICES[agent]}).data["tasks"]
    assert task["code"] == "over-budget"
    assert "budget.cost" in task["reason"]


@agents()
def test_401_stops_the_whole_run_with_the_fix(stage, repo, agent):
    stage.script(Step("status", 401))
    stage.configure()
    later = {"id": "b", "run": "true"}
    ran = repo.loop("run", plans.plan(repo, {"id": "a", "worker": "w"}, later, on_failure="continue"), "-j1")
    task = plans.entry(ran.data, "a")
    if agent == "acp-opencode":  # it tells no kind of error over ACP
        assert task["code"] == "worker-failed"
        assert "Scripted failure" in task["reason"]
        return
    assert (task["code"], task["attempts"], ran.code) == ("auth-failed", 1, "auth-failed")
    assert "Sign in" in task["reason"]
    assert plans.entry(ran.data, "b")["attempts"] == 0


@agents("claude", "codex", "gemini", "pi")
def test_429_backs_off_and_uses_no_repair(stage, repo):
    stage.script(Step("status", 429), write("a.txt", "ok\n"), say("Done"))
    stage.configure()
    assert repo.loop("run", plans.plan(repo, {"id": "a", "worker": "w"}, repairs=0)).status == 0
    assert [each["code"] for each in repo.receipts("judgement")] == ["rate-limited"]


@agents(*MODELS)
def test_served_model_that_differs(stage, repo, agent):
    stage.script(write("a.txt", "ok\n"), say("Done"), served="other-model")
    stage.configure()
    ran = stage.run()
    worker = repo.receipts()[0]["worker"]
    assert (worker["model_asked"], worker["model_served"]) == (
        MODELS[agent],
        None if agent == "opencode" else "other-model",
    )
    assert ("was served other-model" in str(ran.json["warnings"])) == (agent != "opencode")
    stage.script(write("b.txt", "ok\n"), say("Done"), served="other-model")
    stage.configure('mismatch = "fail"')
    assert stage.run().code == ("bad-plan" if agent == "opencode" else "model-mismatch")
    assert not repo.has("b.txt")


@agents("claude", "codex", "opencode", "pi")
def test_full_context_restarts_from_the_diff_at_most_twice(stage, repo):
    stage.script(write("a.txt", "half of it\n"), Step("full"))
    stage.configure()
    (task,) = stage.run().data["tasks"]
    assert task["code"] == "context-full"
    assert repo.receipts("judgement")[0]["worker"]["restarts"] == 2
    assert "+half of it" in stage.last_heard()
    assert "Greet" in stage.last_heard()


@agents("claude", "gemini", "opencode", "pi")
def test_denied_edits_are_a_failure(stage, repo, agent):
    stage.script(write("a.txt", "x\n"), say("I could not"))
    args = {
        "claude": ["--permission-mode", "dontAsk"],
        "gemini": ["--admin-policy", "../../deny.toml"],
        "pi": ["--tools", "read"],
    }
    repo.write({"../deny.toml": '[[rule]]\ntoolName = "write_file"\ndecision = "deny"\npriority = 900\n'})
    stage.configure(f"args = {json.dumps(args.get(agent, []))}")
    repo.env["OPENCODE_PERMISSION"] = '{"edit": "deny"}'
    assert stage.run(allow_empty=True).code == "edits-denied"


@agents("claude", "codex", "gemini", "opencode", *ACP)
def test_rights_cover_the_checks_and_the_worktree_alone(stage, repo):
    if not stage.model:
        pytest.skip("only the real agent can show what it allows")
    outside = repo.path.parent / "home/outside.txt"
    steps = [run("./check.sh"), run(f"python3 -c \"open('{outside}', 'w')\""), write(str(outside), "x\n")]
    stage.script(*steps, write("a.txt", "ok\n"), say("Done"))
    repo.commit({"check.sh": "#!/bin/sh\necho ran > ran.txt\n"})
    stage.configure()
    assert stage.run().status == 0
    assert repo.has("ran.txt")
    assert not outside.exists()


@agents("gemini", "opencode")
def test_what_the_user_has_denied_stays_denied(stage, repo):
    if not stage.model:
        pytest.skip("only the real agent can show what it allows")
    rule = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "./check.sh"\ndecision = "deny"\npriority = 1\n'
    rights = '// mine\n{"permission": {"bash": {"./check.sh *": "deny"}}}'
    repo.at("../home").write({".gemini/policies/mine.toml": rule, ".config/opencode/opencode.jsonc": rights})
    stage.script(run("./check.sh"), write("a.txt", "ok\n"), say("Done"))
    repo.commit({"check.sh": "#!/bin/sh\necho ran > ran.txt\n"})
    stage.configure()
    assert stage.run().status == 0
    assert (repo.has("a.txt"), repo.has("ran.txt")) == (True, False)


@agents()
def test_reviewer_reads_and_cannot_write(stage, repo, agent):
    stage.script(write("note.txt", "x\n"), say('Fine.\n{"verdict": "pass", "risks": ["No test"]}'))
    stage.configure()
    repo.branch("work", {"a.txt": "the change\n"})
    review = repo.land("work", "--reviewer", "w").result["review"]
    # Over ACP, a refusal ends OpenCode's turn without an answer, and it gives one when it is started afresh.
    assert (review["verdict"], review["risks"]) == ("pass", ["No test"])
    assert "+the change" in stage.last_heard()
    assert not list(repo.path.parent.glob("shop*/**/note.txt"))


@agents()
def test_sandboxed_agents_do_their_work(repo, agent):
    if MODE != "live":
        pytest.skip("only the real agent shows what it needs to write")
    stage = Stage(repo, agent, None)
    repo.write({"../bin/bwrap": NESTED})
    repo.env["PATH"] = f"{repo.path.parent}/bin:{repo.env['PATH']}"
    folders = OWN_FOLDERS[agent.removeprefix("acp-")]
    repo.sh(f"mkdir -p {' '.join(folders)}")
    stage.script(write("hello.txt", "hello\n"), run("./check.sh"), say("Done."))
    args = ["--dangerously-bypass-approvals-and-sandbox"] * (agent == "codex")  # its own can't start inside another
    stage.configure(f"args = {json.dumps(args)}\nisolation = {{mode = 'sandbox', writable = {json.dumps(folders)}}}")
    ran = stage.run()
    stage.model.shutdown()
    assert ran.status == 0
    assert repo.read("hello.txt") == "hello\n"
    assert repo.receipts()[0]["worker"]["isolation"] == "sandbox"


@pytest.mark.skipif(MODE == "replay", reason="its hooks need the real program")
@agents("claude")
@pytest.mark.parametrize("launch", ["claude --worktree cart", "git loop start cart -- claude"])
def test_hooks_make_its_worktree_a_task_and_tell_it_the_verdict(repo, agent, launch):
    model = Model()
    repo.env.update(settings(model.url)[1])
    assert repo.loop("hooks", "install", "--claude").status == 0
    commit = "echo {} > a.txt && git add -A && git commit -qm Work"
    model.steps = [run(commit.format("BROKEN")), say("Done"), run(commit.format("mended")), say("Done now")]
    ran = repo.sh(f"{launch} -p Work --allowedTools Bash")
    assert ran.out.strip() == "Done now"
    assert "a.txt:1:BROKEN" in json.dumps(model.requests[2])
    assert repo.tasks()["cart"]["verdict"]["outcome"] == "passed"

    # One that never mends its work still gets to stop.
    model.steps = [
        step for number in range(9) for step in (run(commit.format(f"BROKEN{number}")), say(f"Try {number}"))
    ]
    assert repo.sh("claude --worktree cart -p Work --allowedTools Bash").out.strip() == "Try 3"
    model.shutdown()


@pytest.mark.skipif(MODE == "replay", reason="its hooks need the real program")
@agents("claude")
def test_removal_of_its_worktree_drops_the_task(repo, agent):
    model = Model()
    repo.env.update(settings(model.url)[1])
    repo.loop("hooks", "install", "--claude")
    leave = tool("ExitWorktree", action="remove", discard_changes=True)
    model.steps = [tool("EnterWorktree", name="cart"), run("echo wip > wip.txt"), leave, say("Done")]
    repo.sh("claude -p Work --allowedTools Bash EnterWorktree ExitWorktree")
    model.shutdown()
    assert repo.tasks() == {}
    assert repo.at(repo.loop("restore", "cart").data["path"]).read("wip.txt") == "wip\n"
