"""Tools that belong to no one language: shells, launchers and some task runners."""

import posixpath
import re

from gitloop.toolchains.judge import shell, tasks
from gitloop.toolchains.judge.tool import Call, Tool, usual
from gitloop.toolchains.judge.tree import upwards
from gitloop.toolchains.judge.walk import Part, Walk

JUSTFILES = ("justfile", "Justfile", ".justfile", "JUSTFILE")
_RECIPE = r"(?m)^((?:\[.*\]\n)*)@?([\w-]+)((?: [^\n]*?)?:(?!=).*(?:\n+[ \t].*)*)"
_TASKFILES = ("Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml")


def launcher(name: str, *aliases: str) -> Tool:
    return Tool(name, aliases, checks=False, follow=Walk.launch)


def follow_interpreter(walk: Walk, call: Call) -> None:
    """Its script is the first operand that is a file. One before it is the value of an option."""
    for word in call.operands:
        if re.search(r"[./]", word) or any(map(walk.tree.entry, walk.files(word, call))):
            walk.script(word, call)
            walk.start_arguments(call._replace(words=call.words[call.words.index(word) :]))
            return


def _follow_shell(walk: Walk, call: Call) -> None:
    options = "".join(word for word in call.words[1:3] if re.fullmatch(r"-[a-z]+", word))
    if "c" in options:
        walk.in_order.add(call)
        walk.shell(next((word for word in call.operands if word != "pipefail"), ""), call)
    elif "n" in options:
        walk.add_checked(call)
    else:
        follow_interpreter(walk, call)


def _follow_find(walk: Walk, call: Call) -> None:
    for place, word in enumerate(call.words):
        if word in ("-exec", "-execdir"):
            for pattern in shell.listed(("find", *call.words[1:place])):
                walk.start(call._replace(words=tuple(each.replace("{}", pattern) for each in call.words[place + 1 :])))


def _follow_just(walk: Walk, call: Call) -> None:
    named = [path for word in call.option("-f", "--justfile") for path in walk.files(word, call)]
    places = named or [posixpath.join(folder, name) for folder in upwards(call.folder) for name in JUSTFILES]
    path = next(filter(walk.tree.entry, places), places[0])
    text = re.sub(r"(?m)^[ \t]*#(?!!).*\n|[ \t]+$", "", walk.tree.text(path))
    recipes: dict[str, str] = {}
    for attributes, name, rest in re.findall(_RECIPE, text):
        recipes[name] = recipes.get(name, "") + re.sub(r"\n+", "\n", attributes + rest)
    recipes |= dict(re.findall(r"(?m)^alias +([\w-]+) *:= *(.*)", text))
    variables = dict(re.findall(r"(?m)^([\w-]+) *:= *(.*)", text))
    rest = re.sub(r"(?m)^(alias +)?[\w-]+ *:=.*[^(\n]$", "", re.sub(_RECIPE, "", text))
    asked = [word for word in call.operands if word not in named] or list(recipes)[:1]
    files = frozenset([*places, *walk.tree.with_links(path)])
    walk.parts[places[0], f"settings for {' '.join(call.words)}"] = Part([*asked, *rest.split()], files)
    here = call._replace(folder=posixpath.dirname(path))
    texts = variables | recipes | {"": rest}
    if walk.is_exact:
        texts = {name: text.partition("\n")[0] for name, text in recipes.items()}
    for name in tasks.reached([*asked, ""], texts) - {""}:
        walk.parts[places[0], name] = Part((recipes.get(name), variables.get(name)), files)
        body = re.sub(r"\n[ \t]+[@-]*", "\n", recipes.get(name, "")).partition("\n")[2]
        walk.shell(re.sub(r"\{\{ *(.*?) *\}\}", lambda found: variables.get(found[1], "$_").strip("'\""), body), here)
    for word, module in re.findall(r"""(?m)^(?:import|mod)\?? +(?:[\w-]+ +)?["'](.*)["']|^mod\?? +([\w-]+)$""", text):
        for each in (each for name in [word or f"{module}.just"] for each in walk.files(name, here)):
            walk.scripts.add(each)
            walk.shell(re.sub(r"\n[ \t]+[@-]*", "\n", walk.tree.text(each)), here)


def _follow_task(walk: Walk, call: Call) -> None:
    """Two task runners have this name."""
    tasks.follow_table(walk, call, posixpath.join(call.folder, "pyproject.toml"), "tool.taskipy.tasks")
    for name in _TASKFILES:
        tasks.follow_table(walk, call, posixpath.join(call.folder, name), "tasks")


def _follow_engine(walk: Walk, call: Call) -> None:
    walk.launch(call._replace(is_guess=True))
    if "compose" in call.words or call.words[0].endswith("compose"):
        walk.use("compose")
        for path in walk.tree.named(_COMPOSE_FILES):
            for key, value in walk.tree.readable_settings(path).items():
                if key.endswith((".command", ".entrypoint")):
                    walk.shell(" ".join(tasks.texts_in(value)), call)


def _follow_parts(walk: Walk, call: Call) -> None:
    for folder in call.operands:
        walk.script(f"{folder}/*", call)


_COMPOSE_FILES = ("compose*.y*ml", "docker-compose*.y*ml")
_TASK_KEYS = ("vars", "env", "includes", "dotenv", "method", "run", "set", "shopt")
TOOLS = [
    Tool("sh", ("bash", "dash", "zsh", "ksh", ".", "source"), checks=False, follow=_follow_shell),
    Tool("perl", ("php", "lua", "Rscript"), checks=False, follow=follow_interpreter),
    launcher("env", "exec", "eval", "time", "timeout", "nice", "nohup", "xvfb-run", "xargs", "sudo", "flock"),
    Tool("command", checks=False, follow=lambda walk, call: None if "-v" in call.words[:2] else walk.launch(call)),
    Tool("find", checks=False, follow=_follow_find),
    Tool("docker", ("podman", "docker-compose"), checks=False, follow=_follow_engine),
    Tool("compose", files=_COMPOSE_FILES, harmless=["services.*.image", "version"], merges=True),
    Tool("just", checks=False, follow=_follow_just),
    Tool("task", tables=dict.fromkeys(_TASKFILES, _TASK_KEYS), checks=False, merges=True, follow=_follow_task),
    Tool("run-parts", checks=False, follow=_follow_parts),
    usual("shellcheck"),
    usual("shfmt", ".editorconfig"),
    usual("markdownlint", ".markdownlint-cli2.*", aliases=["markdownlint-cli2"]),
    Tool("rg", files=[".rgignore"], heeds_gitignore=["*"]),
]
