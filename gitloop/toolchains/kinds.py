"""What a command is for."""

from enum import StrEnum


class Kind(StrEnum):
    """A check is named after its kind. Where a command matches several, the first counts."""

    PUBLISH = "publish"  # also deploys or uploads
    OUTSIDE = "outside"  # changes something outside the worktree
    NOTHING = "nothing"  # only prints, or tidies up after CI
    INSTALL = "install"
    TESTS = "unit"
    BROWSER_TESTS = "browser"
    TYPES = "types"
    FORMAT = "format"
    LINT = "lint"
    MIGRATIONS = "migrations"
    COVERAGE = "coverage"  # reads what the tests before it have recorded
    UNCHANGED = "generated"  # fails if the step before it has changed a file
    DOCS = "docs"
    PACKAGE = "package"  # a build that the tests don't use
    BUILD = "build"
    PREPARE = "prepare"  # gives no verdict, but the steps after it may need what it makes


UNSAFE = frozenset({Kind.PUBLISH, Kind.OUTSIDE})
CHECKS = frozenset(Kind) - UNSAFE - {Kind.NOTHING, Kind.INSTALL, Kind.PREPARE}
