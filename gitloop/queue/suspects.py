"""Which changes of a batch a failure points to. It only decides what is tried first."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.gate.candidate import Candidate
from gitloop.gate.landed_since import removed_words, words
from gitloop.policy.values import matcher


def likely(checker: Checker, candidates: Sequence[Candidate], failure: CheckRun) -> list[Candidate]:
    """By the first kind of sign that singles out at most half of them."""
    output = failure.result.tail
    check = checker.config.checks[failure.result.name]
    failed_tests = words(" ".join(failure.result.failed_tests))
    file_names = set(re.findall(r"[\w.+-]*\w", output))

    def paths(candidate: Candidate) -> list[PurePosixPath]:
        return [PurePosixPath(file.path) for file in candidate.diff]

    def its_tests_failed(candidate: Candidate) -> bool:
        stems = (path.name.partition(".")[0] for path in paths(candidate))
        return any(failed_tests & {stem, f"test_{stem}", f"{stem}_test", f"{stem}Test"} for stem in stems)

    def its_path_is_named(candidate: Candidate) -> bool:
        return any(path.name in file_names and str(path) in output for path in paths(candidate))

    def its_file_is_named(candidate: Candidate) -> bool:
        return any(path.name in file_names for path in paths(candidate))

    def has_not_passed_alone(candidate: Candidate) -> bool:
        return not checker.has_passed(candidate.change.head, check)

    def removed_a_name(candidate: Candidate) -> bool:
        return bool(output and words(output) & removed_words(checker.repo, candidate.base, candidate.commit))

    possible = list(candidates)
    if check.inputs:
        is_input = matcher(check.inputs)
        possible = [each for each in possible if any(is_input(file.path) for file in each.diff)]
    signs: list[Callable[[Candidate], bool]] = [
        its_tests_failed,
        its_path_is_named,
        its_file_is_named,
        has_not_passed_alone,
        removed_a_name,
        lambda candidate: True,  # the check's inputs alone
    ]
    for sign in signs:
        found = list(filter(sign, possible))
        if 0 < 2 * len(found) <= len(candidates):
            return found
    return []
