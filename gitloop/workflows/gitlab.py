"""`.gitlab-ci.yml`, with the files of the project that it includes."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from string import Template
from typing import Any

from gitloop.policy.document import Invalid
from gitloop.toolchains.judge.tree import Tree, inside
from gitloop.workflows import documents, matrix
from gitloop.workflows.documents import Reference, is_true, items, table, text
from gitloop.workflows.expressions import Partial, may_hold
from gitloop.workflows.model import BRANCH, DEPLOYS, SECRET, SECRET_VARIABLE, Container, Job, Step, unread
from gitloop.workflows.places import GITLAB_FILE as FILE

_DEFAULTS = ("image", "services", "before_script", "tags")  # which may also stand at the top level
_NOT_JOBS = {*_DEFAULTS, "after_script", "cache", "default", "include", "spec", "stages", "variables", "workflow"}
_DEEPEST = 11  # of references to references
_MOST_FILES = 150  # GitLab's own limit on `include`
_MOST_LINES = 1000
_BASE = r"origin/\$\{?CI_(MERGE_REQUEST_TARGET_BRANCH_NAME|DEFAULT_BRANCH)\}?|\$\{?CI_MERGE_REQUEST_DIFF_BASE_SHA\}?"
_MATCH = r"\$\{?(\w+)\}? *([=!])~ */((?:\\.|[^/])*)/(i?)"


def jobs(tree: Tree, target: str) -> list[Job]:
    """Those of a merge request's pipeline, and of its branch's."""
    if not tree.entry(FILE):
        return []
    found: list[Job] = []
    whole = _with_includes(tree, FILE, found, set())
    defaults = {key: whole[key] for key in _DEFAULTS if key in whole} | table(whole.get("default"))
    for name in whole:
        if name not in _NOT_JOBS and not name.startswith("."):
            job = _extended(whole, name)
            job = (defaults if table(job.get("inherit")).get("default") != "false" else {}) | job
            variables = _variables(whole, whole) | _variables(whole, job)
            if rule := next(
                filter(None, (_rule_for(whole, job, variables | each) for each in _pipelines(target))), None
            ):
                for entry in _entries(job):
                    own = variables | _variables(whole, rule) | entry
                    found.append(_job(tree, whole, name, job | rule, own, entry))
    return found


def _with_includes(tree: Tree, path: str, unreadable: list[Job], seen: set[str]) -> dict[str, Any]:
    seen.add(path)
    try:
        own = documents.read(tree, path)
    except Invalid as error:
        unreadable.append(unread(path, "", "the whole file", f"it can't be read: {error}"))
        return {}
    whole: dict[str, Any] = {}
    for included in items(own.get("include")):
        local = text(included) or text(table(included).get("local"))
        if not local or "://" in local:
            what = local or " ".join(filter(None, map(text, table(included).values())))
            unreadable.append(unread(path, "", what, "its steps are in another repository", is_elsewhere=True))
            continue
        for each in tree.matching(inside("", local.lstrip("/")) or ""):
            if each not in seen and len(seen) < _MOST_FILES:
                whole = _merged(whole, _with_includes(tree, each, unreadable, seen))
    return _merged(whole, table(own))


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    both = (key for key in own if isinstance(own[key], dict) and isinstance(base.get(key), dict))
    return base | own | {key: _merged(base[key], own[key]) for key in both}


def _extended(whole: dict[str, Any], name: str) -> dict[str, Any]:
    """Each template counts once, where it is first met from the job's own side."""
    job: dict[str, Any] = {}
    waiting = [name]
    seen = set()
    while waiting:
        if (each := waiting.pop()) not in seen:
            seen.add(each)
            job = _merged(table(whole.get(each)), job)
            waiting += map(text, items(table(whole.get(each)).get("extends")))
    return job


def _listed(whole: dict[str, Any], value: Any) -> list[Any]:
    """Flat, and with its references followed."""
    found = []
    waiting = [value]
    for _ in range(_MOST_LINES):
        each = _followed(whole, waiting.pop()) if waiting else None
        if isinstance(each, list):
            waiting += reversed(each)
        elif each is not None:
            found.append(each)
    return found


def _followed(whole: dict[str, Any], value: Any) -> Any:
    for _ in range(_DEEPEST):
        if isinstance(value, Reference) and value.keys:
            name, *keys = map(text, value.keys)
            value = _extended(whole, name)
            for key in keys:
                value = table(value).get(key)
    return value


def _variables(whole: dict[str, Any], holder: dict[str, Any]) -> dict[str, str]:
    every = {name: _followed(whole, each) for name, each in table(_followed(whole, holder.get("variables"))).items()}
    named = {name: each for name, each in every.items() if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)}
    return {name: text(table(each).get("value", each)) for name, each in named.items()}


def _pipelines(target: str) -> Iterator[dict[str, str]]:
    both = {"CI_DEFAULT_BRANCH": target, "CI_COMMIT_REF_NAME": BRANCH}
    request = {"CI_MERGE_REQUEST_ID": "1", "CI_MERGE_REQUEST_IID": "1", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": target}
    yield both | request | {"CI_PIPELINE_SOURCE": "merge_request_event"}
    yield both | {"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_BRANCH": BRANCH}


def _rule_for(whole: dict[str, Any], job: dict[str, Any], variables: dict[str, str]) -> dict[str, Any] | None:
    """What the first rule that matches sets. None if the job doesn't run by itself in this pipeline."""
    only, but = (
        items(table(job.get(key)).get("refs") if table(job.get(key)) else job.get(key)) for key in ("only", "except")
    )
    if (only and not _names_pipeline(only, variables)) or _names_pipeline(but, variables):
        return None
    rules = map(table, _listed(whole, job.get("rules", [{}])))
    rule = next((each for each in rules if _may_hold(text(each.get("if")), variables)), {"when": "never"})
    when = rule.get("when", job.get("when", "on_success"))
    return rule | {"when": when} if when in ("on_success", "always", "delayed") else None


def _names_pipeline(refs: list[Any], variables: dict[str, str]) -> bool:
    kinds = ("merge_requests",) if "CI_MERGE_REQUEST_ID" in variables else ("branches", "pushes")
    return any(
        each in kinds or (fnmatchcase(text(each), "/*.[*+]*/") and _matches(text(each)[1:-1], BRANCH)) for each in refs
    )


def _matches(pattern: str, value: str) -> bool:
    try:
        return bool(re.search(pattern, value))
    except re.error:
        return False


def _may_hold(condition: str, variables: dict[str, str]) -> bool:
    """It is turned into one of GitHub's, which has the same operators but for `=~`."""

    def matched(found: re.Match[str]) -> str:
        is_match = _matches(f"(?i){found[3]}" if found[4] else found[3], variables.get(found[1], ""))
        return str(is_match == (found[2] == "="))

    def converted(found: re.Match[str]) -> str:
        if found[3]:
            return f"project.{found[3]}" if found[3].startswith(("CI_PROJECT", "CI_SERVER")) else f"env.{found[3]}"
        return "'{}'".format((found[1] or found[2] or "").replace("'", "''"))

    expression = re.sub(r""""([^"]*)"|'([^']*)'|\$\{?(\w+)\}?""", converted, re.sub(_MATCH, matched, condition))
    return may_hold(expression or None, {"env": variables, "project": Partial()})


def _entries(job: dict[str, Any]) -> list[dict[str, str]]:
    tables = map(table, items(table(job.get("parallel")).get("matrix")))
    entries = [{key: text(value) for key, value in entry.items()} for each in tables for entry in matrix.entries(each)]
    return entries[: matrix.MOST_ENTRIES] or [{}]


def _job(
    tree: Tree, whole: dict[str, Any], name: str, job: dict[str, Any], variables: dict[str, str], entry: dict[str, str]
) -> Job:
    if "trigger" in job:
        return unread(FILE, name, "trigger", "it starts another pipeline", is_elsewhere=True)
    variables = {key: re.sub(r"\$\{?CI_PROJECT_DIR\b\}?", "$PWD", value) for key, value in variables.items()}
    steps = []
    for line in map(text, _listed(whole, [job.get("before_script"), job.get("script")])):
        steps.append(
            Step(
                script=re.sub(r"\$\{?CI_COMMIT_SHA\}?", "HEAD", re.sub(_BASE, "HEAD^", line)),
                variables=variables | ({"CI_PROJECT_DIR": "$PWD"} if "CI_PROJECT_DIR" in line else {}),
                has_pipefail=True,
                shares_shell=True,
                may_fail=is_true(job.get("allow_failure")),
            )
        )
    obstacle = ""
    if system := re.search("windows|macos", str(job.get("tags"))):
        obstacle = f"it runs on {system[0]}"
    elif job.get("environment") or job.get("release") or name == "pages" or job.get("stage") == "deploy":
        obstacle = DEPLOYS
    elif job.get("secrets") or job.get("id_tokens") or _uses_secret(_variables(whole, job), variables):
        obstacle = SECRET
    image, _, version = _image(job.get("image"), variables).rpartition("/")[2].partition(":")
    return Job(
        file=FILE,
        name=name,
        steps=steps,
        containers=[_container(each, variables) for each in _listed(whole, job.get("services"))],
        machine=matrix.machine(entry, tree) | ({f"{image}-version": version} if version else {}),
        shard=matrix.shard(entry),
        marks=["GITLAB_CI"],
        obstacle=obstacle,
    )


def _uses_secret(own: dict[str, str], every: dict[str, str]) -> bool:
    """The project's settings hold those that no file defines."""
    used = ((name, each) for name, value in own.items() for each in re.findall(r"\$\{?(\w+)", value))
    return any(re.fullmatch(SECRET_VARIABLE, each) and (each == name or each not in every) for name, each in used)


def _image(value: Any, variables: dict[str, str]) -> str:
    return Template(text(table(value).get("name", value))).safe_substitute(variables)


def _container(service: Any, variables: dict[str, str]) -> Container:
    """It gets the job's variables, and is reached under its image's name or an alias."""
    image = _image(service, variables)
    hosts = [*re.findall(r"[\w.-]+", text(table(service).get("alias"))), image.partition(":")[0].replace("/", "-")]
    own = {name: text(value) for name, value in table(table(service).get("variables")).items()}
    arguments = list(map(text, items(table(service).get("command"))))
    return Container(
        name=hosts[0], image=image, source=FILE, variables=variables | own, hosts=hosts, arguments=arguments
    )
