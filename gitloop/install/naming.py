"""Names for the checks that `init` adds."""

import re
from collections.abc import Container, Sequence
from itertools import chain, count

from gitloop.policy import commands
from gitloop.policy.config import Config
from gitloop.workflows.drafts import Draft


def names(drafts: Sequence[Draft], config: Config, also_taken: Container[str] = ()) -> list[str]:
    """Each is named after its kind. Where that isn't enough, also after its tool, its folder or its task."""
    chosen: list[str] = []
    for draft in drafts:
        hint = re.sub(r"[^\w.+-]", "", draft.hint)[:30]
        alike = [each.hint for each in drafts if each.kind is draft.kind]
        is_detected = not draft.commands and draft.toolchain == hint
        with_hint = [hint if is_detected else f"{draft.kind}-{hint}"] if hint and alike.count(draft.hint) == 1 else []
        wanted = [*with_hint, str(draft.kind)] if len(alike) > 1 else [str(draft.kind), *with_hint]
        task = re.fullmatch(r".* ([a-z][\w:-]{2,30})", commands.text(draft.check.run))
        by_task = [task[1] if re.match(rf"{draft.kind}\b", task[1]) else f"{draft.kind}-{task[1]}"] if task else []
        every = chain(wanted, by_task, (f"{draft.kind}-{number}" for number in count(2)))
        taken = (chosen, config.checks, config.from_ci, also_taken)
        chosen.append(next(name for name in every if not any(name in each for each in taken)))
    return chosen
