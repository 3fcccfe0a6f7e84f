"""All the checks that a project asks for: those of its CI, or else those that its toolchains detect."""

import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import toolchains
from gitloop.errors import UsageError
from gitloop.policy import commands
from gitloop.policy.config import Check
from gitloop.toolchains import TOOLCHAINS, versions
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.toolchains.reach import Unsafe
from gitloop.workflows import compose, drafts, reading
from gitloop.workflows.drafts import Context, Draft
from gitloop.workflows.grouping import Grouped
from gitloop.workflows.identities import Identity
from gitloop.workflows.model import Job, Step
from gitloop.workflows.taken import ReadJob, Uncovered, reach_of, why_unsafe

# A landing stops at the first check that fails, so the quick ones come first.
_ORDER = [Kind.FORMAT, Kind.LINT, Kind.TYPES, Kind.MIGRATIONS, Kind.UNCHANGED, Kind.BUILD, Kind.PACKAGE, Kind.DOCS]
_ORDER += [Kind.TESTS, Kind.COVERAGE, Kind.BROWSER_TESTS]
_OTHER_ENTRIES = 2  # of a matrix, that are tried if the nearest doesn't pass
_SAMPLES = {"test", "tests", "example", "examples", "fixtures", "templates", "docs"}


class Offer(NamedTuple):
    drafts: list[Draft]
    uncovered: list[Uncovered]


def detected(project: Project) -> list[Draft]:
    found = toolchains.detect(project).items()
    return [drafts.of_detected(usual, f"detected: {each.title}", each.name) for each, usual in found]


def _detected_if_readable(project: Project) -> list[Draft]:
    try:
        return detected(project)
    except UsageError:
        return []


def of(project: Project, tree: Tree, target: str, *, is_optional: bool = True) -> Offer:
    """Unless it `is_optional`, a manifest that can't be read is an error where CI shows no check."""
    jobs = reading.jobs(tree, target)
    calls = [call for job in jobs for each in job.taken for call in each.reach.calls]
    context = Context(project, tree, toolchains.all_detected(project), calls)
    found = _from_jobs([*jobs, *_beside_ci(jobs, context)], context)
    usual = _detected_if_readable(project) if found.drafts or is_optional else detected(project)
    if not jobs:
        usual = [_with_data_stores(each, tree) for each in usual]
    uncovered = found.uncovered
    from_ci, usual = (list(_safe(each, tree, uncovered, has_ci=bool(jobs))) for each in (found.drafts, usual))
    every = _with_tests(from_ci, usual)
    every = drafts.with_distinct_services(every)
    every += _migration_checks(every, usual, project)
    return Offer(sorted(every, key=lambda each: _ORDER.index(each.kind)), list(dict.fromkeys(uncovered)))


def _beside_ci(jobs: list[ReadJob], context: Context) -> Iterator[ReadJob]:
    project, tree = context.project, context.tree
    asked = {run: file for each in TOOLCHAINS for run, file in each.linters_without_ci(project, tree).items()}
    in_ci = {name for job in jobs for each in job.taken for name in each.reach.walk.tools}
    asked = {run: file for run, file in asked.items() if run.split()[0] not in in_ci}
    if any(each.job.is_elsewhere for each in jobs):
        asked |= {run: file for each in TOOLCHAINS for run, file in each.usual_linters(project).items()}
    return (ReadJob(Job(file=file, name="", steps=[Step(script=run)]), tree) for run, file in asked.items())


def _from_jobs(jobs: list[ReadJob], context: Context) -> Offer:
    """Each command counts once, from the entry that is nearest to this machine.

    A farther entry may add a linter. It adds no tests, which would be the same with other versions.
    """
    distances = [versions.distance(each.job.machine) for each in jobs]
    chosen: dict[str, Draft] = {}  # by what it runs
    tried: dict[str, list[Check]] = {}
    tested_at: dict[str, float] = {}  # by the job
    uncovered: list[Uncovered] = []
    reported: set[tuple[str, int, str]] = set()
    for distance, job in sorted(zip(distances, jobs, strict=True), key=lambda pair: pair[0]):
        grouped = Grouped(job, context)
        for place, each in enumerate([*job.uncovered, *grouped.uncovered]):
            if (each.source, place, each.reason) not in reported:  # by another entry
                reported.add((each.source, place, each.reason))
                uncovered.append(each)
        for draft in grouped.drafts:
            key = _what_it_runs(draft, job)
            taken = {command for each in chosen.values() for command in each.commands}
            if key in chosen:
                if draft.source != chosen[key].source and (own := _what_differs(draft, chosen[key])):
                    reason = "the gate runs it only with another job's variables and packages"
                    uncovered.append(Uncovered(f"{own} {draft.commands[-1]}", draft.source, reason))
                if draft.check not in tried[key] and len(tried[key]) <= _OTHER_ENTRIES:
                    chosen[key] = chosen[key].or_else(replace(draft, fallbacks=[]))
                    tried[key].append(draft.check)
            elif not draft.services and {_plain(each) for each in taken}.issuperset(map(_plain, draft.commands)):
                continue
            elif draft.kind is Kind.TESTS and tested_at.setdefault(draft.source, distance) < distance:
                reason = "it is another entry of the matrix"
                uncovered += (Uncovered(each, draft.source, reason) for each in draft.commands if each not in taken)
            else:
                chosen[key], tried[key] = draft, [draft.check]
    return Offer([each for each in chosen.values() if not _is_part_of_another(each, chosen.values())], uncovered)


def _what_differs(draft: Draft, chosen: Draft) -> str:
    """Its own installs and variables, as they would stand before its command."""
    installs = [f"{step};" for step in draft.installs if step not in chosen.installs]
    variables = sorted(draft.check.variables.items() - chosen.check.variables.items())
    return " ".join([*installs, *(f"{name}={value}" for name, value in variables if "$PWD" not in value)])


def _plain(identity: str) -> str:
    """A task runner may be given `run`, or just the task."""
    return identity.replace(" run ", " ", 1)


def _is_part_of_another(draft: Draft, every: Iterable[Draft]) -> bool:
    alike = (other for other in every if other.services == draft.services)
    return any(set(map(_plain, draft.commands)) < set(map(_plain, other.commands)) for other in alike)


def _what_it_runs(draft: Draft, job: ReadJob) -> str:
    """The entries of a matrix may differ inside a long script, and still start the same programs."""
    scripts = {each.identity: each.reach.direct for each in job.taken if "\n" in each.statement.text}
    started = {identity: [job.job.shard, *(call.words[0] for call in calls)] for identity, calls in scripts.items()}
    kinds_of_services = sorted(each.image.partition(":")[0] for each in job.job.containers if draft.services)
    return repr(
        [kinds_of_services, *((job.job.source, started[each]) if each in scripts else each for each in draft.commands)]
    )


def _safe(every: list[Draft], tree: Tree, uncovered: list[Uncovered], *, has_ci: bool) -> Iterator[Draft]:
    """What gitloop adds by itself may start the project's scripts too. An install can do without those.

    Without CI, the tests are taken wherever they write, since the project has no other way to run them.
    """

    def danger(command: str) -> Unsafe | None:
        found = reach_of(tree, command).dangers
        return next((each for each in found if has_ci or each.kind is Kind.PUBLISH or each.needs_root), None)

    for draft in every:
        steps = [_without_scripts(step) if danger(step) else step for step in draft.setup.steps]
        own = [] if draft.commands else [commands.text(draft.check.run)]
        if refused := next(((text, found) for text in (*steps, *own) if (found := danger(text))), None):
            if not any(refused[0] in each.command for each in uncovered):
                uncovered.append(Uncovered(refused[0], draft.source, why_unsafe(refused[1], refused[0])))
        else:
            fallbacks = list(_safe(draft.fallbacks, tree, [], has_ci=has_ci))
            yield replace(draft, setup=replace(draft.setup, steps=steps), fallbacks=fallbacks)


def _without_scripts(install: str) -> str:
    return next(filter(None, (each.without_scripts(install) for each in TOOLCHAINS)), install)


def _with_data_stores(draft: Draft, tree: Tree) -> Draft:
    """Nothing says that the tests need them, so only those that can start here are added."""
    startable = [each for each in compose.data_stores(tree) if not drafts.with_services(draft, [each], tree).lacks]
    fallbacks = [_with_data_stores(each, tree) for each in draft.fallbacks]
    return replace(drafts.with_services(draft, startable, tree), fallbacks=fallbacks)


def _with_tests(found: list[Draft], usual: list[Draft]) -> list[Draft]:
    """Detection gives the tests if CI shows none, and is the last resort for those that it shows."""
    if not any(each.kind is Kind.TESTS for each in found):
        return _with_detected_tests(found, usual)
    every = list(found)
    for fallback in usual:
        fitting = (each for each in every if each.kind is Kind.TESTS and each.toolchain in (None, fallback.toolchain))
        if (first := next(fitting, None)) and first.check.run != fallback.check.run:
            every[every.index(first)] = first.or_else(_in_setting_of(fallback, first))
    return every


def _with_detected_tests(found: list[Draft], usual: list[Draft]) -> list[Draft]:
    """CI may run the same command under a name that tells no tests, such as `check`."""
    every = list(found)
    for tests in usual:
        same = next((each for each in every if each.check.run == tests.check.run and not each.check.folder), None)
        if same:
            every[every.index(same)] = replace(
                same, kind=Kind.TESTS, check=replace(same.check, tests=tests.check.tests)
            )
        else:
            every.append(tests)
    return every


def _in_setting_of(draft: Draft, other: Draft) -> Draft:
    """Tests must not reach for a database of the developer's own."""
    own = {name: value for name, value in other.check.variables.items() if "$PWD" not in value}
    check = replace(draft.check, services=other.check.services, variables=own | draft.check.variables)
    fallbacks = [_in_setting_of(each, other) for each in draft.fallbacks]
    return replace(draft, check=check, services=other.services, lacks=other.lacks, fallbacks=fallbacks)


def _migration_checks(found: list[Draft], usual: list[Draft], project: Project) -> list[Draft]:
    """Each runs with the setup of the tests; or else, if those make their own environment, with detection's."""
    checked = {each.check.folder for each in found if each.kind is Kind.MIGRATIONS}
    by_file: dict[str, Draft] = {}
    for toolchain in TOOLCHAINS:
        for tests in (each for each in (*found, *usual) if each.kind is Kind.TESTS):
            if tests.toolchain not in (None, toolchain.name):
                continue
            for path, runs in toolchain.migration_checks(project, commands.text(tests.check.run)):
                folder = posixpath.dirname(path)
                for run in runs if folder not in checked and _SAMPLES.isdisjoint(folder.split("/")) else ():
                    check = Check(
                        run=run, folder=folder, variables=tests.variables_without_report, services=tests.check.services
                    )
                    identity = str(Identity(runs[0], folder))
                    draft = replace(
                        tests, kind=Kind.MIGRATIONS, check=check, source=path, commands=[identity], fallbacks=[]
                    )
                    draft = replace(draft, hint=posixpath.basename(folder), lacks={})
                    by_file[path] = by_file[path].or_else(draft) if path in by_file else draft
    return list(by_file.values())
