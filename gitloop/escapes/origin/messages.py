"""What a commit's message says of it. That is its author's word, and only a test can confirm it."""

import re

from gitloop.toolchains import TOOLCHAINS

_REPAIR = re.compile(
    r"\b(fix(es|ed|ing)?|(bug|hot)fix(es)?|bugs?|regressions?|repair(s|ed)?|crash(es|ed|ing)?|wrong(ly)?|incorrect(ly)?"
    r"|broken)\b(?![-_ ](size|width|point|length))|^\W*correct(s|ed)?\b",
    re.IGNORECASE,
)
_REPAIR_IN_BODY = re.compile(r"^(this )?(fix(es|ed)?|bugfix)\b|\bregression (from|since|introduced)\b", re.I | re.M)
_OTHER_KIND = re.compile(
    r"^\W*((docs?|chore|ci|build|style|tests?|feat(ure)?|refactor|perf|deps)(\([^)]*\))?!?(:|\])"
    r"|(Fix(es)? #\d+:? |(?!(bug|hot)?fix)[\w./-]+: )?"
    r"(Add|Allow|Bump|Convert|Deprecate|Drop|Enable|Enhance|Implement|Improve|Introduce|New|Refactor|Revert|Support)"
    r"(s|d|ed|ing)? (?!(a |the )?(missing|fix)\b|.*\b(to fix|fixing) [a-z])"
    r"|Release v?\d|Merge (remote-tracking )?branch |Land \S+$)",
    re.IGNORECASE,
)
_LINTERS = "|".join(linter for toolchain in TOOLCHAINS for linter in toolchain.linters)
_TIDYING = re.compile(
    rf"\b(typos?|spelling|lint(ing|er)?|{_LINTERS}|docstrings?|documentation|pre-commit)\b"
    r"|\b(formatting|whitespace)\W*$"
    r"|\b(autofix|automated fixes)\b",
    re.IGNORECASE,
)


def title(message: str) -> str:
    """A forge's merge has the pull request's title in its body. gitloop's begins with the change's name."""
    subject, _, body = message.strip().partition("\n")
    is_from_forge = subject.startswith(("Merge pull request", "Merge commit from fork")) and body.strip()
    return body.strip().partition("\n")[0].removeprefix("* ") if is_from_forge else re.sub(r"^Land \S+: ", "", subject)


def says_fix(message: str) -> bool:
    """ "Add X (fixes #12)" closes a request for a feature, so how the title begins counts first."""
    heading = title(message)
    return not _OTHER_KIND.search(heading) and bool(_REPAIR.search(heading) or _REPAIR_IN_BODY.search(message))


def says_feature(message: str) -> bool:
    """In so many words: a conventional commit's `feat:`, or its mark for a change of behaviour that is meant."""
    return bool(re.match(r"feat(ure)?(\([^)]*\))?!?:|(?!fix)\w+(\([^)]*\))?!:", title(message), re.IGNORECASE))


def may_be_feature(message: str) -> bool:
    return says_feature(message) or bool(
        re.match(r"(Add|Allow|Enable|Implement|Introduce|Support)\b", title(message), re.I)
    )


def says_bug_fix(message: str) -> bool:
    """For a commit without a test that fails, which would tell a bug from a typo or a linter's complaint."""
    return says_fix(message) and not _TIDYING.search(title(message))
