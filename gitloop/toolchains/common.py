"""The kinds of commands that belong to no one language."""

import re
import shlex
from collections.abc import Callable, Mapping

from gitloop.toolchains.kinds import Kind

TOOLS_FOLDER = ".gitloop/tools"  # for programs that CI installs on its machine
HIDE_TOOLS = f"mkdir -p {TOOLS_FOLDER} && echo '*' > {TOOLS_FOLDER}/.gitignore"
CI_VARIABLE = r"(GITHUB|GITEA|FORGEJO|RUNNER|CI|GITLAB|ACTIONS)_\w+"
TEST_PATTERNS = ["test/", "tests/", "spec/", "__tests__/", "*.test.*", "*.spec.*", "test_*", "*_test.*"]

_GIT = r"git( -[cC] \S+| --\S+)*"
COMMANDS = {
    Kind.PUBLISH: rf"""{_GIT} (push|send-email)|(docker|podman)( \S+)*? (push|--push|login)|gh|glab|hub|ssh|scp|sftp
        |rsync .*\S:\S*|aws|az|gcloud|gsutil|kubectl|helm (push|install|upgrade)|terraform (apply|destroy)
        |ansible-playbook|fly(ctl)?|heroku|netlify|vercel|wrangler (deploy|publish)|firebase deploy|serverless
        |codecov(cli)?|coveralls|cc-test-reporter|sonar-scanner|goreleaser(?! check)
        |semantic-release|ghp-import|gh-pages
        |(curl|wget)( .*)? (-[a-zA-Z]*[dFT]|-X ?(POST|PUT|PATCH|DELETE)|--(data|form|upload|post|request|json)\S*)""",
    Kind.OUTSIDE: rf"""sudo|doas|su|apt(-get)?|dpkg|apk|yum|dnf|zypper|pacman|snap|brew|choco|nix-env|systemctl|service
        |sysctl|mount|user(add|mod)|crontab|ssh-add|gpg( .*)? --import|(p?kill(all)?)(?! .*\$)
        |update-alternatives|ldconfig
        |{_GIT} (config( .*)? --(global|system)|lfs install)|(conda|mamba|micromamba) (install|create|env|config|update)
        |(asdf|mise|nvm|pyenv|rbenv) (install|use|global)""",
    Kind.NOTHING: rf"""echo|printf|ls|pwd|cat|which|type|command -v|env$|printenv|set|shopt|true|:|date|uname|sleep
        |pg_isready|df|du|free|nproc|whoami|id|tree|lscpu|ulimit|umask|\S+ (--version|-version|version)$
        |{_GIT} (status|log|show|fetch|describe|rev-parse|branch|config|submodule|lfs
        |diff(?!.* --(exit-code|quiet|check)))""",
    Kind.UNCHANGED: rf"{_GIT} diff(-index|-files)?( .*)? --(exit-code|quiet)",
    Kind.TESTS: "bats|prove|phpunit|(dotnet|swift|mix|zig build|meson|bazel(isk)?|dart|deno|stack|cabal) test",
    Kind.FORMAT: "shfmt|clang-format|dprint|taplo|stylua|terraform fmt|(deno|zig) fmt|(dotnet|mix|dart) format",
    Kind.LINT: rf"""shellcheck|actionlint|hadolint|markdownlint(-cli2)?|typos|clang-tidy|cppcheck|editorconfig-checker
        |luacheck|vale|zizmor|buf lint|deno (lint|check)|(ba)?sh -n|{_GIT} diff( .*)? --check""",
    Kind.BUILD: r"cc|gcc|g\+\+|clang(\+\+)?|ninja|meson (setup|compile)|(dotnet|swift|zig|bazel(isk)?) build",
    Kind.PREPARE: """mkdir|cp|mv|rm|ln|touch|chmod|configure|autoreconf|autogen.sh|protoc|buf generate
        |psql|create(db|user)|mysql""",
}
NEVER_FAILS = (
    r"\S+( .*)? --exit-zero|(black|isort)(?!.* --check)( .*)? --diff|(gofmt|gofumpt|goimports)(?!.* -w)( .*)? -l"
)
PUBLISHING_WORD = r"(--)?(upload|publish|deploy|push)(=(?!never|false).*)?"  # among the arguments of an unknown program
DATABASE_CLIENTS = frozenset(["psql", "createdb", "createuser", "mysql"])
# These may be a part of a check, and are none by themselves.
_HELPERS = """[ [[ test exit false return shift cd pushd popd grep egrep awk sed cut tr sort uniq wc head tail tee xargs
find jq diff cmp basename dirname readlink realpath seq mktemp read unset wait source . fi done esac case in for"""
HELPERS = frozenset(_HELPERS.split())
WRITERS = frozenset(["mkdir", "rm", "rmdir", "touch", "chmod", "chown", "tee", "truncate", "mv"])  # to each operand
COPIERS = frozenset(["cp", "ln", "install", "rsync"])  # to the last
DOWNLOADS = {
    "just": "install it from just.systems",
    "docker": "install Docker",
    "shellcheck": "install it, as with apt install shellcheck",
    "make": "install it, as with apt install make",
}

# A script or a task that starts no known program is classified by its name. The first that matches counts.
_NAMES = {
    Kind.TYPES: "typecheck(ing)?|typing|types?",
    Kind.FORMAT: "fmt|format(ting)?|style",
    Kind.LINT: "lint(s|ers?|ing)?|vet",
    Kind.BROWSER_TESTS: "e2e",
    Kind.TESTS: "(run|unit)?(tests?|specs?)|unit",
    Kind.DOCS: "docs?",
    Kind.BUILD: "build|compile",
    Kind.PREPARE: "prepare|generate|gen|codegen|migrate",
}
_GENERAL_NAMES = "checks?|verify|validate"
_PUBLISHING_NAMES = "deploy|publish|release|upload|push|ship"


def kind_by_name(name: str) -> Kind | None:
    words = re.findall("[a-z][a-z2]*", name.lower())
    found = next((kind for kind, names in _NAMES.items() if any(re.fullmatch(names, word) for word in words)), None)
    is_any_check = any(map(is_general, words))
    is_check = is_any_check or found not in (None, Kind.DOCS, Kind.BUILD, Kind.PREPARE)
    if not is_check and any(re.fullmatch(_PUBLISHING_NAMES, word) for word in [*words[:1], *words[-1:]]):
        return Kind.PUBLISH
    return found or (Kind.LINT if is_any_check else None)


def is_general(word: str) -> bool:
    """Whether it names a check, and doesn't say of which kind."""
    return bool(re.fullmatch(_GENERAL_NAMES, word))


ACTIONS: dict[str, Callable[[Mapping[str, str]], str]] = {
    "crate-ci/typos": lambda inputs: f"typos {inputs.get('files', '')}",
    "ludeeus/action-shellcheck": lambda inputs: (
        f"git ls-files -z {shlex.quote(inputs.get('scandir', '.') + '/*.sh')} | xargs -0 shellcheck"
    ),
}
