"""The scheduler and the fold, driven as the supervisor drives them, on random plans, failures and controls."""

from functools import cache

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gitloop.policy.values import matcher
from gitloop.process.identity import Identity
from gitloop.records import encode
from gitloop.runs.plan.graph import Graph
from gitloop.runs.plan.schema import Plan, PlanTask
from gitloop.runs.state import events as e
from gitloop.runs.state import fold, schedule

PATTERNS = ["src/**", "src/a/**", "src/a/x.py", "src/b/", "docs/**", "*.md"]
FILES = ["src/a/x.py", "src/a/y.md", "src/b/z.py", "docs/i.md"]


@st.composite
def plans(draw):
    tasks = []
    for number in range(draw(st.integers(1, 9))):
        needs = draw(st.lists(st.sampled_from([task.id for task in tasks]), max_size=3)) if tasks else []
        writes = draw(st.lists(st.sampled_from(PATTERNS), max_size=2))
        complexity = draw(st.sampled_from(["trivial", "simple", "complex"]))
        tasks.append(PlanTask(id=f"t{number}", run="x", needs=needs, writes=writes, complexity=complexity))
    policy = draw(st.sampled_from(["stop", "continue"]))
    return Plan(task=draw(st.permutations(tasks)), on_failure=policy, repairs=draw(st.integers(0, 2)))


@cache
def files_of(*patterns):
    return set(filter(matcher(list(patterns)), FILES))


def share_a_file(one, other):
    return bool(files_of(*one.writes) & files_of(*other.writes))


class Simulation:
    def __init__(self, plan, jobs):
        self.events = [e.Started(run="r", plan=plan, target="main", base="", policy="p", jobs=jobs)]
        self.run, self.turns, self.landed = fold.fold(self.events), {}, set()
        self.supervise()

    def offer(self, event):
        if fold.objection(self.run, event):
            return False
        self.events.append(event)
        fold.apply(self.run, event)
        return True

    def supervise(self):
        assert self.offer(
            e.Supervised(generation=self.run.generation + 1, process=Identity(1, 1, ""), jobs=self.run.jobs)
        )

    def dispatch(self):
        tasks = self.run.graph.tasks
        for name in schedule.next_tasks(self.run, [tasks[each] for each in self.turns]):
            assert set(tasks[name].needs) <= self.landed
            assert name not in self.landed | self.turns.keys()
            assert not any(share_a_file(tasks[name], tasks[other]) for other in self.turns)
            event = e.Dispatched(task=name, generation=self.run.generation)
            assert self.offer(event)
            self.turns[name] = event.id
        assert len(self.turns) <= self.run.jobs

    def finish(self, name, kind, changed):
        turn = self.turns.pop(name)
        self.offer(e.Worked(task=name, turn=turn, changed=changed, duration_ms=1))
        accepted = self.offer(e.Finished(task=name, turn=turn, outcome=e.TurnEnd(kind=kind, code=kind, policy="p")))
        if accepted and kind == "done":
            self.landed.add(name)
        return accepted

    def control(self, kind, name):
        if kind == "crash":
            self.supervise()
            assert not any([self.finish(each, "done", True) for each in list(self.turns)])  # noqa: C419
        elif kind == "rework":
            if self.offer(e.Reworked(task=name, note="")):
                self.landed -= {name, *self.run.graph.descendants(name)}
        else:
            self.offer(e.SetAside(task=name, state=kind, note=""))


@settings(max_examples=300)
@given(plans(), st.integers(1, 4), st.data())
def test_no_task_starts_early_or_beside_an_overlap_and_every_run_ends(plan, jobs, data):
    simulation, names = Simulation(plan, jobs), st.sampled_from([task.id for task in plan.task])
    run = simulation.run
    controls = data.draw(st.lists(st.sampled_from(["crash", "rework", "blocked", "skipped", None]), max_size=4))
    asks, steps = 3, 0
    most = (len(controls) + asks + 1) * len(plan.task) * (plan.repairs + 1) * (fold.MOST_RETRIES + 2)
    while simulation.turns or not schedule.is_over(run):
        assert (steps := steps + 1) < most
        simulation.dispatch()
        waiting = [name for name, task in run.tasks.items() if task.state == "waiting"]
        assert simulation.turns or waiting, "a deadlock"
        if controls and (kind := controls.pop()):
            simulation.control(kind, data.draw(names))
        elif simulation.turns:
            kind = data.draw(
                st.sampled_from(["done", "done", "done", "rejected", "deferred", "failed"] + ["ask"] * asks)
            )
            asks -= kind == "ask"
            simulation.finish(data.draw(st.sampled_from(sorted(simulation.turns))), kind, data.draw(st.booleans()))
        else:
            assert simulation.offer(e.Approved(task=waiting[0], by=("", ""), head=None))
            assert not simulation.offer(e.Approved(task=waiting[0], by=("", ""), head=None))
    assert {name for name, task in run.tasks.items() if task.state == "done"} == simulation.landed
    if not run.stopped:  # only what needs an unfinished task was left
        untouched = [
            name for name, task in run.tasks.items() if task.state == "pending" or task.code == "need-unfinished"
        ]
        assert all(not set(run.graph.tasks[name].needs) <= simulation.landed for name in untouched)
    stored = [msgspec.json.decode(encode(event), type=e.AnyEvent) for event in simulation.events]
    assert fold.fold(stored).tasks == run.tasks


@given(plans())
def test_waves_respect_needs_and_overlaps(plan):
    waves, _ = Graph(plan.task).waves(FILES)
    wave = {name: number for number, names in enumerate(waves) for name in names}
    assert all(waves)
    assert all(wave[need] < wave[task.id] for task in plan.task for need in task.needs)
    assert not any(wave[a.id] == wave[b.id] and share_a_file(a, b) for a in plan.task for b in plan.task if a.id < b.id)


def test_events_that_lost_a_race_are_refused():
    writes = {"writes": ["src/**"]}
    tasks = [
        PlanTask(id="a", run="x"),
        PlanTask(id="z", run="x", **writes),
        PlanTask(id="m", worker="manual", **writes),
    ]
    simulation = Simulation(Plan(task=tasks), 2)
    assert simulation.offer(e.Claimed(task="m"))
    assert not simulation.offer(e.Dispatched(task="z", generation=1))
    simulation.dispatch()
    simulation.finish("a", "done", True)
    assert simulation.offer(e.Reworked(task="a", note=""))
    assert not simulation.offer(e.Replanned(plan=Plan(task=[PlanTask(id="b", run="x", needs=["a"])])))
    assert not simulation.offer(e.Found(task="a", outcome=e.TurnEnd(kind="done"), round=1))


def simulated(*tasks, jobs=4, **settings):
    return Simulation(Plan(task=list(tasks), **settings), jobs)


def job(name, **keys):
    return PlanTask(id=name, **{"run": "x"} | keys)


def land_all(simulation):
    """In the order in which they start."""
    order = []
    while not schedule.is_over(simulation.run):
        simulation.dispatch()
        for name in list(simulation.turns):
            order.append(name)
            simulation.finish(name, "done", True)
    return order


def states(simulation):
    return {name: task.state for name, task in simulation.run.tasks.items()}


def test_the_order_with_one_job():
    tasks = [job("small", complexity="trivial"), job("big", complexity="complex"), job("sync", upstream_sync=True)]
    tasks += [job("chain"), job("tail", needs=["chain"], complexity="complex"), job("base", foundation=True)]
    assert land_all(simulated(*tasks, jobs=1)) == ["base", "sync", "chain", "big", "tail", "small"]


def test_rework_reopens_all_that_needs_a_task_but_what_a_person_set_aside():
    simulation = simulated(job("a"), job("b", needs=["a"]), job("c", needs=["b"]), job("no", needs=["a"]), job("free"))
    simulation.control("skipped", "no")
    land_all(simulation)
    simulation.control("rework", "a")
    assert states(simulation) == {"a": "pending", "b": "pending", "c": "pending", "no": "skipped", "free": "done"}
    assert [name for name, task in simulation.run.tasks.items() if task.allow_empty] == ["b", "c"]


def test_a_supervisor_that_was_replaced_is_not_heard():
    simulation = simulated(job("a"))
    simulation.supervise()
    late = [
        e.Supervised(generation=2, process=Identity(1, 1, ""), jobs=1),
        e.Dispatched(task="a", generation=1),
        e.Released(generation=1, active_ms=5, complete=False),
    ]
    assert not any(map(simulation.offer, late))
    run = fold.fold([*simulation.events, *late])
    assert (run.jobs, run.active_ms, run.tasks["a"].state) == (4, 0, "pending")


def test_a_run_that_has_ended_takes_no_other_approval():
    simulation = simulated(job("a"))
    land_all(simulation)
    assert fold.objection(simulation.run, e.ApprovalChanged(mode="always")) == "the run has ended"


@pytest.mark.parametrize(
    ("meanwhile", "state"),
    [(e.Paused(), "waiting"), (e.PolicyChanged(policy="new"), "pending"), (e.ApprovalChanged(mode="held"), "pending")],
)
def test_a_question_that_is_out_of_date_when_it_arrives_is_not_asked(meanwhile, state):
    simulation = simulated(job("a"), approval="always")
    simulation.dispatch()
    simulation.offer(meanwhile)
    asks = e.TurnEnd(kind="ask", code="approval", policy="p")
    assert simulation.offer(e.Finished(task="a", turn=simulation.turns["a"], outcome=asks))
    assert states(simulation) == {"a": state}


def test_trouble_is_retried_five_times():
    simulation = simulated(job("a"))
    for _ in range(6):
        assert states(simulation) == {"a": "pending"}
        simulation.dispatch()
        simulation.finish("a", "deferred", True)
    task = simulation.run.tasks["a"]
    assert (task.state, task.reason, task.repairs) == ("failed", " (still so after 5 retries)", 0)


@pytest.mark.parametrize(("compete", "winner"), [(["one", "two"], "one"), (["two", "three"], None)])
def test_a_replan_keeps_a_winner_only_among_the_same_contenders(compete, winner):
    simulation = simulated(PlanTask(id="a", compete=["one", "two"]))
    simulation.dispatch()
    simulation.offer(e.Contested(task="a", turn=simulation.turns["a"], changed=True, winner="one", contender="1"))
    simulation.offer(e.Replanned(plan=Plan(task=[PlanTask(id="a", compete=compete, prompt="Otherwise")])))
    assert simulation.run.tasks["a"].winner == winner
