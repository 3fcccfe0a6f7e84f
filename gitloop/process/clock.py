"""Time during which this process was running."""

import time

_LONGEST_GAP = 1.0  # seconds
_IN_PLACE_OF_A_GAP = 0.2  # so that time still passes on a machine that is overloaded


class Stopwatch:
    """For a loop that reads it several times a second. A longer gap means Ctrl-Z or a debugger, and doesn't count."""

    def __init__(self) -> None:
        self._read_at = time.monotonic()
        self._seconds = 0.0

    def read(self) -> float:
        now = time.monotonic()
        gap = now - self._read_at
        self._seconds += gap if gap < _LONGEST_GAP else _IN_PLACE_OF_A_GAP
        self._read_at = now
        return self._seconds
