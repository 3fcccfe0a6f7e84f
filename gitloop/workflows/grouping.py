"""A job's commands as checks. Those that need one another's output are one."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from gitloop.toolchains import TOOLCHAINS
from gitloop.toolchains.kinds import CHECKS, Kind
from gitloop.workflows import drafts
from gitloop.workflows.drafts import Context, Draft
from gitloop.workflows.model import Job, Step
from gitloop.workflows.taken import JobCommand, ReadJob, Uncovered

_READ_ONLY_SOURCES = {Kind.LINT, Kind.FORMAT}
_FOLLOW_ANOTHER = {Kind.COVERAGE, Kind.UNCHANGED}


class Grouped:
    def __init__(self, read: ReadJob, context: Context) -> None:
        self.uncovered: list[Uncovered] = []
        self._job = read.job
        self._taken = read.taken
        self._context = context
        self.drafts = [self._draft(parts) for parts in self._groups()]

    def _groups(self) -> list[list[JobCommand]]:
        """What prepares is repeated for each check. What builds is one check with all that may use the build."""
        groups: list[list[JobCommand]] = []
        preparing: list[JobCommand] = []
        built: list[JobCommand] | None = None
        previous: JobCommand | None = None
        for each in self._taken:
            if each.is_install:
                continue
            joined = self._group_followed(each, previous, groups)
            if joined is not None:
                joined.append(each)
            elif each.kinds & CHECKS == {Kind.COVERAGE}:
                self._leave(each, "it reads another job's files")
            elif not (self._context.tree.has(each.folder.partition("/")[0]) or preparing or built):
                self._leave(each, "its folder comes from a step that is not taken")
            elif not each.is_check:
                (preparing if built is None else built).append(each)
            elif each.kinds <= _READ_ONLY_SOURCES:
                groups.append([each])
            elif built is not None:
                built.append(each)
            else:
                groups.append([*preparing, each])
                built = groups[-1] if Kind.BUILD in each.kinds and Kind.TESTS not in each.kinds else None
            previous = each
        groups = [_up_to_last_check(parts) for parts in groups]
        used = {id(each) for parts in groups for each in parts}
        for each in self._taken:
            if each.kinds == {Kind.PREPARE} and id(each) not in used and not each.only_handles_files:
                self._leave(each, "no check that is taken needs it")
        return groups

    def _leave(self, each: JobCommand, reason: str) -> None:
        self.uncovered.append(Uncovered(each.statement.text, self._job.source, reason))

    def _group_followed(
        self, each: JobCommand, previous: JobCommand | None, groups: list[list[JobCommand]]
    ) -> list[JobCommand] | None:
        """The group whose output is all that it reads."""
        if each.kinds <= {Kind.UNCHANGED}:
            return groups[-1] if groups and groups[-1][-1] is previous else None
        if each.kinds & CHECKS == {Kind.COVERAGE}:
            maker = Kind.TESTS
        elif _reads_packages(each):
            maker = Kind.PACKAGE
        else:
            return None
        return next((parts for parts in reversed(groups) if any(maker in part.kinds for part in parts)), None)

    def _draft(self, parts: list[JobCommand]) -> Draft:
        """If it can't pass here, each of its checks is tried with only what comes before it, and then by itself."""
        checks = [each for each in parts if each.is_check]
        if len(checks) > 1:
            alone = (each for each in checks if not each.kinds <= _FOLLOW_ANOTHER and not _reads_packages(each))
            return replace(self._of(parts), fallbacks=[self._one(each, self._making(parts, each)) for each in alone])
        return self._one(parts[-1], parts[:-1])

    def _one(self, check: JobCommand, before: list[JobCommand]) -> Draft:
        draft = self._of([*before, check])
        earlier = self._making(self._taken, check)
        if before and not check.kinds <= _FOLLOW_ANOTHER:
            draft = draft.or_else(self._of([check]))
        elif earlier and not before:
            draft = draft.or_else(self._of([*earlier, check]))
        if Kind.TESTS in check.kinds:
            return draft
        return replace(draft, fallbacks=[*draft.fallbacks, *self._in_part(check)])

    def _in_part(self, check: JobCommand) -> Iterator[Draft]:
        tree = self._context.tree
        scripts = [text for call in check.reach.calls for each in TOOLCHAINS for text in each.instead(call, tree)]
        steps = [Step(script=text, folder=check.folder, variables=check.variables) for text in scripts]
        for each in ReadJob(Job(file=self._job.file, name=self._job.name, steps=steps), tree).taken:
            if each.is_check and Kind.TESTS not in each.kinds:
                draft = drafts.of_commands([each], self._installs(check), self._job, self._context)
                yield replace(draft, commands=[])

    @staticmethod
    def _making(parts: list[JobCommand], check: JobCommand) -> list[JobCommand]:
        """Those before the check that may make something for it."""
        before = parts[: next(place for place, each in enumerate(parts) if each is check)]
        return [each for each in before if not each.is_install and (not each.is_check or Kind.BUILD in each.kinds)]

    def _installs(self, last: JobCommand) -> list[JobCommand]:
        before = self._taken[: next(place for place, each in enumerate(self._taken) if each is last)]
        return [each for each in before if each.is_install]

    def _of(self, parts: list[JobCommand]) -> Draft:
        return drafts.of_commands(parts, self._installs(parts[-1]), self._job, self._context)


def _reads_packages(command: JobCommand) -> bool:
    return bool(re.search(r"(?<![\w-])dist/", command.statement.text))


def _up_to_last_check(parts: list[JobCommand]) -> list[JobCommand]:
    return parts[: max(place for place, each in enumerate(parts) if each.is_check) + 1]
