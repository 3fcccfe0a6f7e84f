"""A value that takes too long to work out for each request."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from gitloop.errors import LoopError

T = TypeVar("T")
_WAIT = 0.25
_REST = 4  # times as long as the work took, so that an open page costs at most a fifth of a core


class Slow(Generic[T]):
    def __init__(self, work: Callable[[], T]) -> None:
        self.work = work
        self.trouble = ""
        self.value: T | None = None
        self._key: object = None
        self._thread = threading.Thread()
        self._rests_until = 0.0

    def get(self, key: object) -> T | None:
        """The last one. If `key` has changed, a new one is begun."""
        if (key != self._key or self.trouble) and not self._thread.is_alive() and time.monotonic() > self._rests_until:
            self._key = key
            self._thread = threading.Thread(target=self._renew, daemon=True)
            self._thread.start()
            if self.value is None:
                self._thread.join(_WAIT)
        return self.value

    def _renew(self) -> None:
        began = time.monotonic()
        try:
            self.value = self.work()
            self.trouble = ""
        except (LoopError, OSError) as error:
            self.trouble = str(error)
        except Exception:
            self.trouble = "gitloop has a fault: see the server's output."
            raise
        finally:
            self._rests_until = time.monotonic() + _REST * (time.monotonic() - began)
