"""Keeps two people from being handed the same pair."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from itertools import islice

# A browser lets a tab in the background ask about once a minute.
SECONDS = 150


class Leases:
    def __init__(self) -> None:
        self._held: dict[str, tuple[float, set[str]]] = {}
        self._lock = threading.Lock()

    def deal(self, client: str, keep: list[str], pairs: Iterable[str], count: int) -> list[str]:
        """The first free pairs. The client gives up all else that it held, except `keep`."""
        now = time.monotonic()
        with self._lock:
            self._held = {
                other: lease
                for other, lease in self._held.items()
                if other != client and now - lease[0] < SECONDS
            }
            taken = set(keep).union(*(held for _, held in self._held.values()))
            dealt = list(islice((pair for pair in pairs if pair not in taken), count))
            self._held[client] = now, {*keep, *dealt}
        return dealt
