"""The workflows of GitHub Actions, and of Gitea and Forgejo, which have the same format."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from msgspec.structs import replace

from gitloop.policy.document import Invalid
from gitloop.toolchains import TOOLCHAINS, common
from gitloop.toolchains.judge.tree import Tree, inside
from gitloop.workflows import documents, matrix
from gitloop.workflows.documents import items, table, text
from gitloop.workflows.expressions import Partial, Unknown, as_text, filled, may_hold
from gitloop.workflows.model import BRANCH, DEPLOYS, ONLY_IN_CI, SECRET, Container, Job, Step, unread
from gitloop.workflows.places import GITHUB_FOLDERS

_DEEPEST = 6  # of workflows and actions that use others
_MOST_STEPS = 1000
_OTHER_SYSTEM = r"(?i)windows|macos|darwin|^win\b|bsd"
_BASE = r"(?:refs/remotes/)?origin/(?:\$\{?GITHUB_BASE_REF\}?"
_BASE += r"|\$\{\{ *github\.(?:base_ref|event\.pull_request\.base\.ref) *\}\})"
_WORKSPACE = "GITHUB_WORKSPACE"
_ROOT = f"${_WORKSPACE}"
_COMMAND_INPUT = r"(.*[-_])?(command|cmd|run|script)"
# These only prepare the runner, or move files between jobs. Such an action gives no verdict.
_PREPARES = (
    r"(?i).*[/-](checkout|(up|down)load-artifact|harden-runner|paths-filter|alls-green)|.*(setup|cache|toolchain).*"
)

Contexts = dict[str, Any]


class _Place(NamedTuple):
    """What a list of steps gets from the job, or from the step that uses their action."""

    context: Contexts
    defaults: dict[str, Any]
    depth: int = 0


def jobs(tree: Tree, target: str) -> list[Job]:
    """Where nothing runs for a pull request or its branch, what runs for a push to the target counts."""
    workflows = {}
    broken = []
    for path in tree.below(*GITHUB_FOLDERS):
        try:
            if posixpath.dirname(path) in GITHUB_FOLDERS and path.endswith((".yml", ".yaml")):
                workflows[path] = documents.read(tree, path)
        except Invalid as error:
            broken.append(unread(path, "", "the whole file", f"it can't be read: {error}"))
    found: list[Job] = []
    for path, workflow in workflows.items():
        if _starts(workflow, "pull_request", target) or _starts(workflow, "merge_group", target):
            found += _jobs_of(tree, path, workflow, _context("pull_request", target, "refs/pull/1/merge"))
        elif _starts(workflow, "push", BRANCH):
            found += _jobs_of(tree, path, workflow, _context("push", target, f"refs/heads/{BRANCH}"))
    for path, workflow in workflows.items() if not found else ():
        if _starts(workflow, "push", target):
            on_target = _jobs_of(tree, path, workflow, _context("push", target, f"refs/heads/{target}"))
            found += (replace(job, is_after_merge=True) for job in on_target)
    return [*broken, *found]


def _starts(workflow: dict[str, Any], event: str, branch: str) -> bool:
    events = table(workflow.get("on")) or dict.fromkeys(map(text, items(workflow.get("on"))))
    if event not in events:
        return False
    filters = {key: list(map(text, items(value))) for key, value in table(events[event]).items()}
    if event == "pull_request" and {"opened", "synchronize"}.isdisjoint(filters.get("types", ["opened"])):
        return False
    if "**" in filters.get("paths-ignore", ()):
        return False
    if "branches" in filters:
        matching = [each for each in filters["branches"] if fnmatchcase(branch, each.removeprefix("!"))]
        return bool(matching) and not matching[-1].startswith("!")
    if "branches-ignore" in filters:
        return not any(fnmatchcase(branch, each) for each in filters["branches-ignore"])
    return "tags" not in filters and "tags-ignore" not in filters


def _context(event: str, target: str, ref: str) -> Contexts:
    """A check finds the change as HEAD, and the target as HEAD^."""
    pull = Partial(base=Partial(sha="HEAD^", ref=target), head=Partial(sha="HEAD"), draft=False, labels=[])
    github = Partial(event_name=event, ref=ref, ref_name=ref.split("/", 2)[2], ref_type="branch", base_ref=target)
    github |= {"sha": "HEAD", "workspace": _ROOT, "token": Unknown.SECRET}
    github["event"] = Partial(pull_request=pull if event == "pull_request" else None, inputs={})
    return {"github": github, "runner": Partial(os="Linux"), "secrets": Unknown.SECRET, "inputs": {}, "env": {}}


def _jobs_of(tree: Tree, path: str, workflow: dict[str, Any], context: Contexts, depth: int = 0) -> Iterator[Job]:
    context = _with_variables(context | {"env": {}}, workflow.get("env"))
    defaults = table(table(workflow.get("defaults")).get("run"))
    for name, job in table(workflow.get("jobs")).items():
        job = table(job)
        for entry in _entries(job, context) if may_hold(job.get("if"), context) else ():
            own = _with_variables(context | {"matrix": entry}, job.get("env"))
            if "uses" in job:
                yield from _called(tree, path, name, job, own, depth)
            else:
                place = _Place(own, defaults | table(table(job.get("defaults")).get("run")))
                yield _job(tree, path, name, job, place)


def _entries(job: dict[str, Any], context: Contexts) -> list[Any]:
    """Another job may compute the matrix, or some of its axes."""
    axes = filled(table(job.get("strategy")).get("matrix"), context)
    if isinstance(axes, Unknown):
        return [axes]
    is_whole = not any(isinstance(each, Unknown) for each in table(axes).values())
    return [entry if is_whole else Partial(entry) for entry in matrix.entries(table(axes))]


def _with_variables(context: Contexts, variables: Any) -> Contexts:
    return context | {"env": context["env"] | table(filled(variables, context))}


def _with_inputs(context: Contexts, declared: Any, given: Any) -> Contexts:
    defaults = {name: table(each).get("default") for name, each in table(declared).items()}
    return context | {"inputs": filled(defaults | table(given), context)}


def _called(tree: Tree, path: str, name: str, job: dict[str, Any], context: Contexts, depth: int) -> Iterator[Job]:
    """A reusable workflow. Of another repository's, only a command among its inputs can be seen."""
    uses = text(job["uses"])
    own = inside("", uses) if uses.startswith("./") and depth < _DEEPEST else None
    if own and tree.entry(own):
        try:
            workflow = documents.read(tree, own)
        except Invalid:
            return  # it is reported with the folder's other files
        declared = table(table(workflow.get("on")).get("workflow_call")).get("inputs")
        for each in _jobs_of(tree, own, workflow, _with_inputs(context, declared, job.get("with")), depth + 1):
            yield replace(each, machine=matrix.machine(table(context["matrix"]), tree) | each.machine)
        return
    yield unread(path, name, uses.partition("@")[0], "its steps are in another repository", is_elsewhere=True)
    inputs = table(filled(job.get("with"), context)).items()
    steps = [Step(script=text(value)) for key, value in inputs if re.fullmatch(_COMMAND_INPUT, key)]
    if steps:
        yield Job(file=path, name=name, steps=steps, is_elsewhere=True)


def _job(tree: Tree, path: str, name: str, job: dict[str, Any], place: _Place) -> Job:
    containers = [_container(path, *each) for each in table(filled(job.get("services"), place.context)).items()]
    ports = {each.name: {"ports": dict(_ports(each))} for each in containers}
    place.context["job"] = Partial(services=ports)
    entry = table(place.context["matrix"])
    reader = _StepReader(tree, str(job))
    steps = reader.read(job.get("steps"), place)
    obstacle = ""
    if system := re.search(_OTHER_SYSTEM, str(filled(job.get("runs-on"), place.context))):
        obstacle = f"it runs on {system[0].lower()}"
    elif job.get("environment"):
        obstacle = DEPLOYS
    if _is_set(job.get("continue-on-error"), place.context):
        steps = [replace(step, may_fail=True) for step in steps]
    return Job(
        file=path,
        name=name,
        steps=steps,
        containers=[each for each in containers if each.image],
        machine=matrix.machine(entry, tree) | reader.versions,
        shard=matrix.shard(entry),
        marks=["GITHUB_ACTIONS"],
        obstacle=obstacle,
    )


def _container(path: str, name: str, service: Any) -> Container:
    service = table(service) or {"image": service}
    variables = {key: as_text(each) for key, each in table(service.get("env")).items() if not isinstance(each, Unknown)}
    ports = [text(each).removesuffix("/tcp") for each in items(service.get("ports"))]
    image = text(service.get("image"))
    return Container(name=name, image=image, source=path, variables=variables, ports=ports, hosts=[name])


def _ports(container: Container) -> Iterator[tuple[str, str]]:
    for port in container.ports:
        *outer, inner = port.split(":")
        yield inner, outer[-1] if outer else inner


def _is_set(value: Any, context: Contexts) -> bool:
    return as_text(filled(value, context)).lower() == "true"


class _StepReader:
    """For one job. `whole` is its text."""

    def __init__(self, tree: Tree, whole: str) -> None:
        self.versions: dict[str, str] = {}
        self._tree = tree
        self._whole = whole
        self._checkout = ""  # the folder in which the job has the repository
        self._count = 0

    def read(self, steps: Any, place: _Place) -> list[Step]:
        found = []
        for step in map(table, items(steps)):
            self._count += 1
            own = place._replace(context=_with_variables(place.context, step.get("env")))
            if self._count > _MOST_STEPS or not may_hold(step.get("if"), own.context):
                continue
            new = self._action(step, own) if "uses" in step else [self._run(step, own)]
            is_read_later = f"steps.{step.get('id')}.outcome" in self._whole
            if _is_set(step.get("continue-on-error"), own.context) and not is_read_later:
                new = [replace(each, may_fail=True) for each in new]
            if Unknown.SECRET in table(filled(step.get("env"), own.context)).values():
                new = [replace(each, obstacle=SECRET) for each in new]
            found += new
        return found

    def _run(self, step: dict[str, Any], place: _Place) -> Step:
        settings = place.defaults | step
        written = re.sub(_BASE, "HEAD^", text(step.get("run")))
        script = filled(written, place.context)
        folder = filled(settings.get("working-directory"), place.context)
        shell = text(settings.get("shell"))
        if unknown := next((each for each in (script, folder) if isinstance(each, Unknown)), None):
            return Step(script=written, obstacle=unknown.value)
        if shell and not re.match(r"(\S*/)?(ba)?sh\b|\$\{\{", shell):
            return Step(script=as_text(script), obstacle=f"it is written for {shell.split()[0]}")
        where = inside("", re.sub(rf"^{re.escape(_ROOT)}/?", "", as_text(folder)))
        if where is None:
            return Step(script=as_text(script), obstacle="it runs outside the worktree")
        variables, withheld = _variables(place.context["env"])
        if _WORKSPACE in as_text(script):
            variables[_WORKSPACE] = "$PWD"
        return Step(
            script=as_text(script),
            folder=re.sub(rf"^{re.escape(self._checkout)}(/|$)", "", where),
            variables=variables,
            withheld=withheld,
            has_pipefail=shell == "bash" or "pipefail" in shell,
        )

    def _action(self, step: dict[str, Any], place: _Place) -> list[Step]:
        uses = text(step["uses"])
        if uses.startswith("./"):
            return self._composite(uses, step, place)
        name = re.sub(r"^https://[^/]+/|@.*", "", uses).lower()
        given = table(filled(step.get("with"), place.context))
        inputs = {key: as_text(value) for key, value in given.items() if not isinstance(value, Unknown)}
        self.versions |= {key: value for key, value in inputs.items() if key.endswith("-version")}
        self.versions |= {f"{name}-version": inputs["version"]} if "version" in inputs else {}
        if name.endswith("/checkout") and "repository" not in given:
            self._checkout = inside("", inputs.get("path", "")) or ""
        for actions in (common.ACTIONS, *(each.actions for each in TOOLCHAINS)):
            if name in actions and (script := actions[name](inputs)):
                folder = inputs.get("working-directory", "")
                return [self._run({"run": script, "working-directory": folder}, place._replace(defaults={}))]
        if re.fullmatch(_PREPARES, name):
            return []
        has_secret = Unknown.SECRET in given.values()
        return [Step(script=name, obstacle=SECRET if has_secret else "it is an action, which only CI can run")]

    def _composite(self, uses: str, step: dict[str, Any], place: _Place) -> list[Step]:
        folder = inside("", uses) or ""
        path = next(filter(self._tree.entry, (posixpath.join(folder, f"action.{end}") for end in ("yml", "yaml"))), "")
        try:
            action = documents.read(self._tree, path) if path and place.depth < _DEEPEST else {}
        except Invalid as error:
            return [Step(script=uses, obstacle=f"it can't be read: {error}")]
        runs = table(action.get("runs"))
        if runs.get("using") != "composite":
            return [Step(script=uses, obstacle="it is an action, which only CI can run")]
        context = _with_inputs(place.context, action.get("inputs"), step.get("with"))
        context["github"] = Partial(context["github"], action_path=f"{_ROOT}/{folder}")
        return self.read(runs.get("steps"), _Place(context, {}, place.depth + 1))


def _variables(every: dict[str, Any]) -> tuple[dict[str, str], dict[str, str]]:
    """Those that a check can have, and those that it can't. GitHub fills in no `$NAME` in a value."""
    withheld = {name: value.value for name, value in every.items() if isinstance(value, Unknown)}
    withheld |= {name: ONLY_IN_CI for name in every if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)}
    known = {name: as_text(value) for name, value in every.items() if name not in withheld}
    return {name: value.replace("$", "$$").replace(f"${_ROOT}", "$PWD") for name, value in known.items()}, withheld
