"""What recording makes of one change."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import UNSET, UnsetType

from gitloop.git.trees import Entry
from gitloop.receipts.record import Proof, Recorded

if TYPE_CHECKING:
    from gitloop.escapes.ledger.record import Escape


class Recording(NamedTuple):
    """What the gate adds for one change."""

    record: "Escape | None" = None  # of its own fix. Without a check, that is unguarded
    proofs: Sequence[Proof] = ()
    files: Mapping[str, Entry] = {}  # for its candidate. If they lack `record`, that becomes a note
    key: str = ""  # under which `record` is remembered
    replaced: Mapping[str, Entry] = {}  # what the candidate would have in place of `files`

    def for_receipt(self) -> Recorded | UnsetType:
        if not self.record:
            return UNSET
        from gitloop.escapes.ledger import store

        return Recorded(json.loads(store.text(self.record)), store.path_of(self.record) in self.files)
