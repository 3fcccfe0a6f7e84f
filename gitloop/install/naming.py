"""Names for the checks that `init` adds."""

import re
from collections.abc import Container, Sequence
from itertools import chain, count

from gitloop.policy.config import Config
from gitloop.workflows.drafts import Draft


def names(drafts: Sequence[Draft], config: Config, also_taken: Container[str] = ()) -> list[str]:
    """Each is named after its kind. Where that isn't enough, also after its tool or its folder."""
    chosen: list[str] = []
    for draft in drafts:
        hint = re.sub(r"[^\w.+-]", "", draft.hint)[:30]
        alike = [each.hint for each in drafts if each.kind is draft.kind]
        is_detected = not draft.commands and draft.toolchain == hint
        with_hint = [hint if is_detected else f"{draft.kind}-{hint}"] if hint and alike.count(draft.hint) == 1 else []
        wanted = [*with_hint, str(draft.kind)] if len(alike) > 1 else [str(draft.kind), *with_hint]
        every = chain(wanted, (f"{draft.kind}-{number}" for number in count(2)))
        taken = (chosen, config.checks, config.from_ci, also_taken)
        chosen.append(next(name for name in every if not any(name in each for each in taken)))
    return chosen
