"""Go: one module, a go.work, or modules inside one another."""

import os

from gitloop.errors import command
from gitloop.install.project import Detected, Project

# Go's test cache doesn't notice a file that a test reads from outside its module, hence -count=1.
_ONE = "go test ./... -count=1 -v"
# `./...` stops at a module's edge. They are looked for on each run, so that one which is added later is tested too.
_EACH = """find . -name go.mod ! -path '*/testdata/*' ! -path '*/vendor/*' ! -path '*/node_modules/*' | sort |
while read -r mod; do (
    cd "${mod%/go.mod}" || exit
    go list -m -f '{{.Dir}}' | grep -qxF "$PWD" || export GOWORK=off  # go.work doesn't list it
    packages=$(go list -e ./...) || exit
    test -z "$packages" || go test ./... -count=1 -v
) </dev/null || exit; done"""


def detect(project: Project) -> Detected | None:
    if not project.has("/go.mod", "/go.work") and not project.members("go.mod"):
        return None
    members = project.members("go.mod")
    run = _EACH if members else _ONE
    return Detected(
        kind="go",
        run=run,
        rerun=run.replace(_ONE, f'{_ONE} -run "$GITLOOP_TEST_PATTERN"'),
        tests=["*_test.go", "testdata/"],
        report="go",
        protect=["go.work"],
        protect_keys={"go.mod": ["module", "replace", "ignore", "godebug"]},
        regenerate={os.path.join(folder, "go.sum"): _tidy(folder) for folder in ("", *members)},
        setup=None if members else "go mod download",
        setup_inputs=["go.mod", "go.sum"],
        covers=members,
    )


def _tidy(folder: str) -> str:
    return command("go", "-C", folder, "mod", "tidy") if folder else "go mod tidy"
