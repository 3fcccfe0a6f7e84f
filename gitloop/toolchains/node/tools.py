"""JavaScript's tools: their settings, the scripts that they start, and where they are installed from."""

import posixpath
import re
from fnmatch import fnmatchcase

from gitloop.toolchains.base import Packages
from gitloop.toolchains.formats import is_under
from gitloop.toolchains.judge import general, programs, tasks
from gitloop.toolchains.judge.tool import Call, Tool, usual
from gitloop.toolchains.judge.tree import Tree, upwards
from gitloop.toolchains.judge.walk import Part, Walk

MANAGERS = ("npm", "pnpm", "yarn", "bun")
# A package manager runs these scripts, and their pre and post scripts, without being asked by name.
_INSTALLING = ["install", "prepare", "prepublish", "dependencies"]
_IMPLIED = {"t": ["test"], "tst": ["test"], "it": ["test", *_INSTALLING], "pack": ["pack", "prepare"]}
_IMPLIED |= dict.fromkeys(("install", "ci", "i", ""), _INSTALLING)
_TO_MEMBERS = r"-w|-ws|-r|-F|--(workspaces?|recursive|filter)(=.*)?|workspaces?"
_FOLDER_OPTIONS = ("--prefix", "-C", "--dir", "--cwd")
_OWN_COMMANDS = ("run", "run-script", "add", "audit", "config", "link", "publish", "test", "workspace", "workspaces")
_SOURCES = ("*ependencies", "*overrides", "resolutions", "bin")
_VERSION = r"(?:[\^~<>=|*!, -]|v?\d[\w.+-]*+|x)*|latest|next|catalog:[\w-]*"
_SCRIPTS = r"[cm]?[jt]sx?|vue|svelte"
_ESLINT_COMMENT = r"/\*\s*(es|ox)lint(-disable(?!-)|\s.*(off|warn|: *\[?[01]))"
_CODE = ["*.js", "*.jsx", "*.?js", "*.ts", "*.tsx", "*.?ts", "*.vue", "*.svelte", "*.json", "*.css"]


def _run_scripts(walk: Walk, call: Call, patterns: list[str], *, in_members: bool = False) -> bool:
    """Returns whether the package has any of them."""
    above = [posixpath.join(folder, "package.json") for folder in upwards(call.folder)]
    nearest = next(filter(walk.tree.entry, above), above[-1])
    is_found = False
    for path in dict.fromkeys([nearest, *(walk.tree.named(["package.json"]) if in_members else ())]):
        settings = walk.tree.readable_settings(path)
        scripts = {key.removeprefix("scripts."): str(text) for key, text in settings.items() if key[:8] == "scripts."}
        matching = [name for name in scripts for pattern in patterns if fnmatchcase(name, pattern)]
        is_found |= bool(matching)
        files = frozenset([path, *above[: above.index(nearest)]] if path == nearest else [path])
        for name in (f"{when}{each}" for each in dict.fromkeys([*patterns, *matching]) for when in ("pre", "", "post")):
            # A member that gains a script gains a check.
            if name in scripts or path == nearest or name not in patterns:
                walk.parts[path, f"scripts.{name}"] = Part(scripts.get(name), files, tasks.only_adds_steps)
            here = Call((), posixpath.dirname(path), is_ignored=call.is_ignored)
            walk.shell(scripts.get(name, ""), here)
            if scripts.get(name) == "wireit":
                walk.shell(str(settings.get(f"wireit.{name}.command", "")), here)
                needed = tasks.texts_in(settings.get(f"wireit.{name}.dependencies"))
                walk.start(here._replace(words=("run-s", *needed)))
    return is_found


def _follow_manager(walk: Walk, call: Call) -> None:
    here = walk.moved(call, call.option(*_FOLDER_OPTIONS))
    own = call.words[: call.words.index("--")] if "--" in call.words else call.words
    words = [word for word in Call(own).operands if word not in call.option(*_FOLDER_OPTIONS)]
    verb = words[0] if words else ""
    program = posixpath.basename(call.words[0])
    if not {"exec", "x", "dlx"}.isdisjoint(words[:3]):
        start = next(place for place, word in enumerate(call.words) if word in ("exec", "x", "dlx"))
        walk.launch(here._replace(words=call.words[start:]))
    elif walk.is_exact and "--ignore-scripts" in own and _IMPLIED.get(verb) == _INSTALLING:
        return
    elif (program, verb) == ("bun", "test"):
        walk.use("bun test")
    else:
        in_members = any(re.fullmatch(_TO_MEMBERS, word) for word in own)
        names = [word for word in words if word not in ("run", "run-script")]
        asked = _IMPLIED.get(verb) or (names if in_members or len(own) > len(words) + 1 else names[:1])
        in_members |= walk.is_exact and asked == _INSTALLING and _has_workspaces(walk.tree, here.folder)
        is_script = _run_scripts(walk, here, asked, in_members=in_members)
        if not in_members:
            walk.in_order.add(call)
        if not is_script and program != "npm" and names and names[0] not in (*_IMPLIED, *_OWN_COMMANDS):
            rest = here._replace(words=call.words[call.words.index(names[0]) :])
            if re.search(r"\.[cm]?[jt]s$", names[0]):
                walk.script(names[0], here)
            else:
                walk.start(rest)


def _has_workspaces(tree: Tree, folder: str) -> bool:
    keys = tree.readable_settings(posixpath.join(folder, "package.json"))
    return any(key.startswith("workspaces") for key in keys) or tree.has(posixpath.join(folder, "pnpm-workspace.yaml"))


def _follow_node(walk: Walk, call: Call) -> None:
    loaded = call.option("-r", "--require", "--import", "--loader", "--experimental-loader")
    _follow_loaded(walk, call)
    if asked := call.option("--run"):
        _run_scripts(walk, call, asked)
    elif "--test" in call.words:
        walk.use("node --test")
    elif {"-e", "-p", "--eval"} & set(call.words[1:2]):
        walk.may_write(call)
        for name in re.findall(r"""["'](\.[^"']*)""", " ".join(call.words)):
            for path in programs.module_files(walk.tree, call.folder, name):
                walk.script(path, Call(call.words, is_compared=True))
    elif not {"--check", "-c"} & set(call.words[1:2]):
        rest = call._replace(words=tuple(word for word in call.words if word not in loaded))
        first = next(iter(rest.operands), "")
        if "node_modules/" in first:
            walk.start(rest._replace(words=rest.words[rest.words.index(first) :]))
        elif any(map(walk.tree.entry, walk.files(f"{first}.js", call))):
            walk.script(f"{first}.js", call)
        else:
            general.follow_interpreter(walk, rest)


def _follow_loaded(walk: Walk, call: Call) -> None:
    for word in call.option("-r", "--require", "--import", "--loader", "--file", "--preload", "--setupFiles"):
        for name in (word, f"{word}.js") if "/" in word else ():
            walk.settings_file(name, call, Tool("node"))


def _follow_several(walk: Walk, call: Call) -> None:
    """`run-s test:*` and `concurrently npm:test:* "eslint ."`"""
    _run_scripts(walk, call, [re.sub(r"^(npm|pnpm|yarn|bun):| .*", "", word) for word in call.operands])
    for word in call.operands if call.words[0].endswith("concurrently") else ():
        walk.shell(word, call)


def _follow_members(walk: Walk, call: Call) -> None:
    """A task of a workspace is a script of each member, and may depend on others."""
    asked = [name for word in call.words[1:] for name in re.findall(r"\w[\w:-]*", word.rpartition("=")[2])]
    for path in walk.tree.named(["turbo.json*", "nx.json", "project.json"]):
        for key, value in walk.tree.readable_settings(path).items():
            if key.endswith(".dependsOn") and not set(asked).isdisjoint(re.split("[.#]", key)):
                asked += [re.sub(r".*[#^]", "", each) for each in tasks.texts_in(value)]
            elif re.search(r"\.commands?$", key) and not set(asked).isdisjoint(key.split(".")):
                for text in tasks.texts_in(value):
                    walk.shell(text, call._replace(home=posixpath.dirname(path)))
            elif key.endswith((".executor", "plugins")):  # such as @nx/jest:jest
                for name in re.findall(r"@nx/(jest|vitest|eslint)", str(value)):
                    walk.use(name)
    asked += [word.rpartition(":")[2] for word in asked]
    _run_scripts(walk, call, [name for name in asked if name != "run"], in_members=True)


def _follow_tsc(walk: Walk, call: Call) -> None:
    for word in call.operands:
        if word.endswith(".json"):
            walk.settings_file(word, call, _TSC)


def listed_packages(tree: Tree, path: str) -> Packages | None:
    name = posixpath.basename(path)
    if name in ("package.json", "pnpm-workspace.yaml"):
        found = Packages({}, {})
        for key, value in tree.settings(path).items():
            if is_under(key, _SOURCES) or key.startswith("catalog"):
                is_version = key[:4] != "bin." and re.fullmatch(_VERSION, str(value))
                (found.versions if is_version else found.sources)[key.rpartition(".")[2]] = str(value)
        return found
    if name in ("package-lock.json", "npm-shrinkwrap.json"):
        sources = {}
        for key, value in tree.settings(path).items():
            entry = re.fullmatch(r"packages\.node_modules/((?:@[^/]+/)?[^/]+)\.(resolved|name)", key)
            if entry and not re.match(rf"https://.*/{re.escape(entry[1])}/-/", str(value)):
                sources[entry[1]] = str(value)
        return Packages({}, sources, is_lock=True)
    if "patches/" in path and (patched := re.fullmatch(r"(.+?)((\+|@|-npm-)\d.*)?\.patch", name)):
        return Packages(
            {}, {re.sub(r"\+|__", "/", patched[1]): f"{path}\n{tree.text(path)}"} if tree.entry(path) else {}
        )
    return None


_EMITTED = ["outDir", "declaration*", "sourceMap", "inlineSource*", "removeComments", "tsBuildInfoFile", "newLine"]
_TSC = Tool(
    "tsc",
    ["vue-tsc", "tsgo", "svelte-check"],
    files=["tsconfig.json", "jsconfig.json"],
    harmless=[f"compilerOptions.{key}" for key in (*_EMITTED, "incremental", "pretty")],
    comments={_SCRIPTS: r"/[/*]+ *@ts-nocheck"},
    packages=["typescript"],
    follow=_follow_tsc,
)
_ONLY_INSTALLING = [
    *("package-lock", "save*", "fund", "audit", "loglevel", "engine-strict", "*peer*", "*Peer*", "*hoist*", "*Hoist*"),
    *("catalog*", "*BuiltDependencies", "allowBuilds", "min*elease*ge*", "allow-git", "overrides", "enableTelemetry"),
]
_SHOWN = ["verbose", "*eporter", "coverageReporters", "coverageDirectory", "displayName", "slow", "color"]
TOOLS = [
    Tool(
        "npm",
        MANAGERS,
        files=[".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", ".pnpmfile.cjs", "bunfig.toml"],
        tables={"package.json": ["workspaces", "config", "wireit"]},
        harmless=_ONLY_INSTALLING,
        merges=True,
        checks=False,
        follow=_follow_manager,
    ),
    Tool("node", ["tsx", "ts-node", "zx", "jiti"], checks=False, follow=_follow_node),
    Tool("node --test", runs_tests=True),
    Tool("bun test", runs_tests=True),
    general.launcher("npx", "bunx", "pnpx", "cross-env", "corepack", "dotenv"),
    Tool("run-s", ["run-p", "npm-run-all", "concurrently"], checks=False, follow=_follow_several),
    usual("turbo", merges=True, harmless=["ui", "*.outputLogs"], follow=_follow_members),
    usual("nx", "project.json", merges=True, harmless=["name", "tags"], follow=_follow_members),
    usual("lerna", harmless=["version"], follow=_follow_members),
    usual("jest", harmless=_SHOWN, runs_tests=True, also=["babel"], follow=_follow_loaded),
    usual("vitest", "vitest.workspace.*", "vite.config.*", harmless=[*_SHOWN, "build", "server"], runs_tests=True),
    usual("mocha", "test/mocha.opts", harmless=_SHOWN, runs_tests=True, follow=_follow_loaded),
    *(usual(name, runs_tests=True, follow=_follow_loaded) for name in ("ava", "tap", "jasmine", "playwright")),
    usual("nyc", harmless=_SHOWN, follow=Walk.launch),
    usual("c8", ".nycrc*", harmless=_SHOWN, follow=Walk.launch),
    usual("babel", merges=True, checks=False),
    usual("eslint", "eslint-suppressions.json", "eslint-config*/*.*js")._replace(
        tables={"package.json": ["eslintConfig", "eslintIgnore"]}, comments={_SCRIPTS: _ESLINT_COMMENT}
    ),
    usual("prettier", ".editorconfig", heeds_gitignore=[*_CODE, "*.md", "*.y*ml", "*.html"]),
    usual("biome", heeds_gitignore=_CODE, packages=["@biomejs/biome"], comments={_SCRIPTS: "// *biome-ignore-all"}),
    *(
        usual(name, heeds_gitignore=_CODE, comments={_SCRIPTS: _ESLINT_COMMENT})
        for name in ("oxlint", "standard", "xo")
    ),
    usual("deno", heeds_gitignore=_CODE, comments={_SCRIPTS: r"// *(deno-\w+-ignore-file|@ts-nocheck)"}),
    _TSC,
]
