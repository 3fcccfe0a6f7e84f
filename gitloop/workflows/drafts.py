"""One check as `init` would write it, with the setup that it needs: from some of a job's commands, or detected."""

import posixpath
from collections.abc import Iterable, Sequence
from itertools import count, groupby
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gitloop import toolchains
from gitloop.errors import command
from gitloop.policy import commands
from gitloop.policy.config import Check, Service
from gitloop.policy.values import exports
from gitloop.toolchains import TOOLCHAINS, common
from gitloop.toolchains.base import Detected, Needs, Toolchain, Use
from gitloop.toolchains.judge.tool import Call
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.toolchains.reach import known
from gitloop.workflows import served
from gitloop.workflows.model import Container, Job
from gitloop.workflows.taken import JobCommand, Uncovered

_NEED_SERVICES = {Kind.TESTS, Kind.BROWSER_TESTS, Kind.MIGRATIONS}


class Setup(Struct, frozen=True):
    steps: list[str] = []
    inputs: list[str] | None = []  # None: it builds from the sources
    keep: list[str] = []
    variables: dict[str, str] = {}  # for all of setup, also the steps of other checks


class Draft(Struct, frozen=True, kw_only=True):
    kind: Kind
    check: Check
    source: str  # for a person
    hint: str = ""  # tells its name from that of another of its kind
    commands: list[str] = []  # the identities of those in CI that it came from
    setup: Setup = Setup()
    installs: list[str] = []  # the part of its setup that is CI's own
    services: dict[str, Service] = {}
    lacks: dict[str, Uncovered] = {}  # the services that can't start here
    toolchain: str | None = None  # of its tests
    as_of: str = ""  # the day of the newest packages that it gets
    fallbacks: list["Draft"] = []  # to try if it doesn't pass here

    @property
    def variables_without_report(self) -> dict[str, str]:
        return {name: value for name, value in self.check.variables.items() if (self.check.junit or "\0") not in value}

    def or_else(self, other: "Draft") -> "Draft":
        """With one more to try, after all others that run the same kind of check."""
        alike = next((each for each in self.fallbacks if each.kind is self.kind), None)
        if not alike:
            return replace(self, fallbacks=[*self.fallbacks, other])
        return replace(self, fallbacks=[each.or_else(other) if each is alike else each for each in self.fallbacks])


class Context(NamedTuple):
    project: Project
    tree: Tree
    detected: dict[Toolchain, Detected]  # by every toolchain that finds anything
    all_of_ci: list[Call]


def combined(setups: Iterable[Setup]) -> Setup:
    every = list(setups)
    inputs = [each.inputs for each in every if each.steps]
    return Setup(
        list(dict.fromkeys(step for each in every for step in each.steps)),
        None if None in inputs else list(dict.fromkeys(name for names in inputs for name in names or ())),
        list(dict.fromkeys(name for each in every for name in each.keep)),
        {name: value for each in every for name, value in each.variables.items()},
    )


def as_of(draft: Draft, day: str, project: Project) -> Draft | None:
    """Without a lock file, a newer package may break what passed in CI. None if that can't be the cause."""
    text = " ".join([*draft.setup.steps, commands.text(draft.check.run)])
    variables = {name: value for each in TOOLCHAINS for name, value in each.as_of(day, text, project).items()}
    if not variables:
        return None
    check = replace(draft.check, variables=draft.check.variables | variables)
    steps = list(draft.setup.steps)
    for each in TOOLCHAINS:
        steps = each.dated_setup(steps)
    return replace(draft, check=check, setup=replace(draft.setup, steps=steps, variables=variables), as_of=day)


def export_command(variables: dict[str, str]) -> str:
    """One, so that it can stand in a chain of `&&`."""
    return exports(variables).replace('"; export ', '" ').removesuffix("; ")


def of_detected(usual: Detected, source: str, toolchain: str | None = None) -> Draft:
    check = Check(
        run=usual.run,
        runner=usual.runner,
        junit=usual.junit,
        report=usual.report,
        rerun=usual.rerun,
        tests=list(dict.fromkeys(usual.tests)),
        variables=usual.variables,
    )
    setup = Setup([usual.setup] if usual.setup else [], usual.setup_inputs, usual.keep)
    draft = Draft(kind=Kind.TESTS, check=check, source=source, setup=setup, toolchain=toolchain, hint=toolchain or "")
    if usual.fuller_setup and usual.fuller_setup != usual.setup:
        return draft.or_else(replace(draft, setup=replace(setup, steps=[usual.fuller_setup])))
    return draft


def of_commands(parts: list[JobCommand], installs: list[JobCommand], job: Job, context: Context) -> Draft:
    """`parts` run one after another. `installs` are those of the job that come before them."""
    use = Use(
        context.project,
        context.tree,
        [call for each in parts for call in each.reach.direct],
        [call for each in parts for call in each.reach.calls],
        [call for each in installs for call in each.reach.calls],
        sorted({path for each in installs for path in each.reach.walk.requirements if context.tree.entry(path)}),
        job.machine,
        context.all_of_ci,
    )
    needs = [
        each for toolchain in TOOLCHAINS if (each := toolchain.needs(use) or _as_detected(toolchain, use, context))
    ]
    own = _variables(needs)
    shared = {
        key: value for key, value in parts[0].variables.items() if all(p.variables.get(key) == value for p in parts)
    }
    shared |= served.addresses(parts, context.tree)
    folder = parts[0].folder if len({each.folder for each in parts}) == 1 else ""
    check = Check(run=parts[0].command, folder=folder, variables=shared | own)
    if "PATH" in shared and "PATH" in own:
        check.variables["PATH"] = shared["PATH"].replace("$PATH", own["PATH"])
    kinds = {kind for each in parts for kind in each.kinds}
    texts = [_text(each, shared) for each in parts]
    if len(parts) > 1:
        check = replace(check, run=_chain(parts, texts, folder))
    tested_by = next(
        (each for part in parts for kind, each in part.reach.purposes if kind is Kind.TESTS and each), None
    )
    if Kind.TESTS in kinds:
        check = _with_tests(check, parts, texts, tested_by, use, context)
    tools = [call.words[0] for call in use.calls if (found := known(call)) and found.kind is _main_kind(kinds)]
    draft = Draft(
        kind=_main_kind(kinds),
        check=check,
        source=job.source,
        hint=posixpath.basename(folder or next(iter(tools), "")),
        commands=[each.identity for each in parts if each.is_check],
        setup=_setup(needs, installs, own, context.tree),
        installs=[each.statement.text for each in installs],
        toolchain=tested_by.name if tested_by else None,
    )
    is_served = (
        kinds & _NEED_SERVICES
        or any(each.reach.needs_database for each in parts)
        or any(each.toolchain for p in parts for each in p.reach.purposes if each.kind is Kind.PREPARE)
    )
    return with_services(draft, parts[-1].containers, context.tree) if is_served else draft


def _main_kind(kinds: set[Kind]) -> Kind:
    linting = kinds & {Kind.TYPES, Kind.FORMAT, Kind.LINT}
    if len(linting) > 1 and Kind.TESTS not in kinds:
        return Kind.LINT
    if Kind.BUILD in kinds and kinds.isdisjoint({Kind.TESTS, Kind.BROWSER_TESTS}):
        return Kind.BUILD
    return next(kind for kind in Kind if kind in kinds and kind is not Kind.INSTALL)


def _as_detected(toolchain: Toolchain, use: Use, context: Context) -> Needs | None:
    """For a toolchain that installs nothing on CI's machine, its usual setup does."""
    usual = context.detected.get(toolchain)
    is_installed = any((found := known(call)) and found.toolchain is toolchain for call in use.installs)
    is_used = any((found := known(call)) and found.toolchain is toolchain for call in use.calls)
    if not usual or not (is_used or is_installed):
        return None
    last = [usual.setup] if usual.setup and not is_installed else []
    return Needs(last=last, inputs=usual.setup_inputs, keep=usual.keep, variables=usual.variables)


def _variables(needs: list[Needs]) -> dict[str, str]:
    folders = dict.fromkeys(f"$PWD/{folder}" for each in needs for folder in each.folders_on_path)
    path = {"PATH": ":".join([*folders, "$PATH"])} if folders else {}
    return path | {name: value for each in needs for name, value in each.variables.items()}


def _text(taken: JobCommand, shared: dict[str, str]) -> str:
    """For a chain of `&&`, in a shell that has the `shared` variables."""
    text = commands.text(taken.command)
    own = exports({name: value for name, value in taken.variables.items() if name not in shared})
    return f"({own}{text})" if own or "||" in text else text


def _chain(parts: Sequence[JobCommand], texts: Sequence[str], folder: str) -> str:
    """For a shell that is in `folder`. If the parts differ in theirs, that is the root."""
    chains = []
    for own, alike in groupby(zip(parts, texts, strict=True), lambda pair: pair[0].folder):
        chain = " && ".join(text for _, text in alike)
        chains.append(chain if own == folder else f"({command('cd', f'./{own}')} && {chain})")
    return " && ".join(chains)


def _setup(needs: list[Needs], installs: list[JobCommand], variables: dict[str, str], tree: Tree) -> Setup:
    for_setup = {name: value for name, value in variables.items() if name == "PATH" or value.startswith("$PWD")}
    exported = export_command(for_setup)
    own = [_chain([each], [_text(each, {})], "") for each in installs]
    last = [step for each in needs for step in each.last]
    steps = [
        *(step for each in needs for step in each.first),
        *([exported] if exported and (own or last) else []),
        *own,
        *last,
    ]
    inputs = [each.inputs for each in needs]
    recipes = {path for each in installs for part in each.reach.walk.parts.values() for path in part.files}
    recipes = {path for path in recipes if tree.entry(path)}
    is_unknown = None in inputs or (installs and not any(inputs))
    listed = [*(name for names in inputs for name in names or ()), *sorted(recipes)]
    return Setup(steps, None if is_unknown else listed, [name for each in needs for name in each.keep])


def _with_tests(
    check: Check, parts: list[JobCommand], texts: list[str], toolchain: Toolchain | None, use: Use, context: Context
) -> Check:
    """With the patterns of its tests; and their names, if one runner runs them all."""
    usual = [context.detected[toolchain]] if toolchain in context.detected else list(context.detected.values())
    patterns = [pattern for each in usual for pattern in each.tests] if toolchain in (None, *context.detected) else []
    check = replace(check, tests=list(dict.fromkeys(patterns or common.TEST_PATTERNS)))
    places = [place for place, each in enumerate(parts) if Kind.TESTS in each.kinds]
    part = parts[places[-1]]
    runs = [call for call in use.calls if (found := known(call)) and found.kind is Kind.TESTS]
    runners = {toolchains.runner_started_by(list(call.words)) for call in runs}
    runner = runners.pop() if len(runners) == 1 else None
    if not runner or not toolchain:
        return check
    named = Detected(
        run=part.statement.text, tests=[], runner=runner.name, report=runner.name if runner.prints_its_tests else None
    )
    if len(places) == 1 and part.statement.words and not part.statement.needs_bash and part.folder == check.folder:
        own_use = use._replace(direct=part.reach.direct, calls=part.reach.calls)
        named = toolchain.with_report(named, part.statement.words, own_use)
        place = places[0]
        own = [
            texts[place].replace(part.statement.text, each)
            for each in (_behind(part, named.run), _behind(part, named.rerun or ""))
        ]
        run = _chain(parts, [*texts[:place], own[0], *texts[place + 1 :]], check.folder)
        rerun = _chain(parts[: place + 1], [*texts[:place], own[1]], check.folder) if named.rerun else None
        added = {name: f"{check.variables.get(name, '')} {value}".strip() for name, value in named.variables.items()}
        check = replace(check, run=run, rerun=rerun, variables=check.variables | added)
    return replace(check, runner=named.runner, junit=named.junit, report=named.report)


def _behind(part: JobCommand, text: str) -> str:
    """With the variables that stand before the command, which a toolchain doesn't see."""
    return text if part.statement.prefix in text else part.statement.prefix + text


def with_services(draft: Draft, containers: list[Container], tree: Tree) -> Draft:
    found = served.by(draft.check, containers, tree)
    return replace(draft, check=found.check, services=found.services, lacks=found.lacks)


def with_distinct_services(every: list[Draft]) -> list[Draft]:
    """Two jobs may give one name to different services."""
    by_name: dict[str, Service] = {}

    def renamed(draft: Draft) -> Draft:
        names = {}
        for name, service in draft.services.items():
            choices = (f"{name}-{number}" if number > 1 else name for number in count(1))
            names[name] = next(each for each in choices if by_name.setdefault(each, service) == service)
        return replace(
            draft,
            check=replace(draft.check, services=[names[name] for name in draft.check.services]),
            services={names[name]: service for name, service in draft.services.items()},
            lacks={names.get(name, name): lack for name, lack in draft.lacks.items()},
            fallbacks=list(map(renamed, draft.fallbacks)),
        )

    return list(map(renamed, every))
