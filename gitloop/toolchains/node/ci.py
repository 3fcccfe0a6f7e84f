"""JavaScript's commands in CI."""

import re
from collections.abc import Callable, Mapping

from gitloop.toolchains import common
from gitloop.toolchains.kinds import Kind

_OPTIONS = r"( (--prefix|-C|--dir|--cwd|--filter|-F|-w) \S+| -\S+)*"
_MANAGER = rf"(npm|pnpm|yarn|bun){_OPTIONS}"
# Short options may be joined, as in `-fg`, and stand on either side of the subcommand.
_WITH_GLOBAL = r"(?=(?: (?!--(?: |$))\S+)*? (?:-[a-zA-Z]*g[a-zA-Z]*|--global(?:=true)?|--location[= ]global)(?: |$))"
_GLOBAL = (
    rf"(?:npm|pnpm|bun){_WITH_GLOBAL}(?! (?:run|test|exec|ls|list|root|prefix|bin)\b)|yarn global (?!list|bin|dir)"
)
_INSTALLING = ("install", "i", "in", "add")
INTO_TOOLS = ["npm", "install", "--global", "--prefix", common.TOOLS_FOLDER]
COMMANDS = {
    Kind.PUBLISH: rf"""{_MANAGER} (npm )?(publish|unpublish|dist-tag|login|adduser)|(lerna|changeset|jsr|vsce) publish
        |np|release-it|pkg-pr-new|chromatic|nx release""",
    Kind.OUTSIDE: rf"""(?!{re.escape(" ".join(INTO_TOOLS))} )({_GLOBAL})|{_MANAGER} (config (set|delete)|set|link)
        |corepack (enable|prepare|install)|(playwright|cypress) install(-deps)?|nvm""",
    Kind.NOTHING: rf"(node|npm|pnpm|yarn|bun) -v$|{_MANAGER} (ls|list|config get|store path|cache dir)",
    # One that names a version would replace the locked one, for all checks.
    Kind.INSTALL: rf"""{_MANAGER} (install|i|ci|clean-install|rebuild|dedupe$)(?!.* [^-\s]\S*@)|yarn( -\S+)*$
        |{re.escape(" ".join(INTO_TOOLS))}|lerna bootstrap""",
    Kind.TESTS: r"""jest|vitest|_?mocha|ava|tape?|jasmine|uvu|borp|lab|qunit|(node|tsx)( \S+)* --test
        |(bun|react-scripts) test""",
    Kind.BROWSER_TESTS: "playwright test|cypress run|karma|wdio|ng (test|e2e)|wtr|web-test-runner",
    Kind.TYPES: r"tsc(?=.* --noEmit)|vue-tsc|svelte-check|tsd|tstyche|flow|attw|nux[it] typecheck|astro check",
    Kind.FORMAT: "prettier|biome format|oxfmt",
    Kind.LINT: "(es|ox|ts|style|pub)lint|biome|(semi|ts-|neo)?standard|xo|jshint|knip|(next|ng) lint|cspell",
    Kind.COVERAGE: "(nyc|c8) (report|check-coverage)",
    Kind.DOCS: "typedoc|jsdoc|(vitepress|docusaurus) build",
    Kind.PACKAGE: rf"{_MANAGER} pack",
    Kind.BUILD: r"""tsc|tsgo|rollup|webpack|esbuild|tsup|tsdown|unbuild|babel|swc|microbundle|ncc|bun build
        |(vite|next|nuxt|nuxi|ng|astro|parcel|react-scripts) build""",
    Kind.PREPARE: "prisma (generate|migrate|db push)|svelte-kit sync|(nuxi|nuxt) prepare",
}
ACTIONS: dict[str, Callable[[Mapping[str, str]], str]] = {
    "pnpm/action-setup": lambda inputs: "" if inputs.get("run_install", "false") in ("false", "") else "pnpm install",
    "bahmutov/npm-install": lambda inputs: inputs.get("install-command", "true"),  # the usual install is added anyway
}
DOWNLOADS = {
    **dict.fromkeys(["node", "npm", "npx"], "install Node.js"),
    **{name: f"install it with npm install --global {name}" for name in ("pnpm", "yarn", "bun")},
}
WRONG_VERSIONS = {
    r"(?:requires at least Node\.js v|Expected version:? \"?[>=^ ]*)(\d[\d.]*)": (
        r"Node.js \1 is not installed: get it, and put it on PATH"
    )
}
LINTING_SCRIPTS = r"lint|type-?check|types|check-types|(format|fmt|prettier)[:-]check|check[:-](format|types)"


def for_gate(words: list[str]) -> list[str]:
    if re.match(r"corepack (enable|prepare|install)", " ".join(words)):
        return []
    subcommand, *wanted = [word for word in words[1:] if not word.startswith("-") and word != "global"] or [""]
    if subcommand in _INSTALLING and re.match(_GLOBAL, " ".join(words)):
        wanted = [word for word in wanted if not re.match("(npm|corepack)(@|$)", word)]  # this machine's are used
        return [*INTO_TOOLS, *wanted] if wanted else []
    return words
