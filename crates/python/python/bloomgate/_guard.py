"""Keeps requests for unknown ids away from a database."""

import contextlib
import logging
import math
import threading

from ._filter_keys import FilterKeys
from ._native import encode_item
from ._transport import AsyncClient, Transport, create_transport
from ._types import Item
from .errors import FilterNotFoundError, RemovalUnsupportedError, UnavailableError

DEFAULT_TIMEOUT = 1.0

logger = logging.getLogger("bloomgate")


class Guard:
    """A filter of every valid id, which `bloomgate load` creates. Each call ends within `timeout` seconds."""

    def __init__(self, client: AsyncClient | Transport, key: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        if not 0 < timeout < math.inf:
            raise ValueError(f"timeout is {timeout!r}; expected a positive, finite number of seconds")
        self._keys = FilterKeys(create_transport(client), key)
        self._timeout = timeout
        self._count_lock = threading.Lock()
        # The number of times that `may_exist` has returned True because of a failure.
        self.fail_open_count = 0

    async def may_exist(self, item: Item) -> bool:
        """Returns False only if `item` is certainly absent.

        After any failure it logs a warning and returns True, as it does if the filter is missing, filling or stale.
        """
        item_bytes = encode_item(item)
        try:
            return await self._execute(item_bytes, "BULKEXISTS")
        except Exception as error:
            with self._count_lock:
                self.fail_open_count += 1
            logger.warning("the lookup in %r failed, so the id may exist: %r", self._keys.key, error)
            return True

    async def add(self, item: Item) -> None:
        """Adds `item`. Call it before the commit, and roll back if it raises.

        It does nothing if the filter is missing: lookups then fail open until a load reads the row.
        """
        with contextlib.suppress(FilterNotFoundError):
            # A retry can only add a second occurrence, which is a false positive after the id's removal.
            await self._execute(encode_item(item), "BULKADD", "NOCREATE")

    async def remove(self, item: Item) -> None:
        """Removes `item`. Call it after the commit, and only if there was a row.

        It is sent at most once. A failure is only logged: the id then stays a false positive until the next
        reload, as it always does in a Bloom filter.
        """
        item_bytes = encode_item(item)
        try:
            await self._execute(item_bytes, "BULKDEL", at_most_once=True)
        except (FilterNotFoundError, RemovalUnsupportedError):
            pass
        except Exception as error:
            logger.warning("the removal from %r failed, and is not retried: %r", self._keys.key, error)

    async def _execute(self, item: bytes, verb: str, *options: str, at_most_once: bool = False) -> bool:
        batch = self._keys.encode_batch([item])
        try:
            replies = await self._keys.transport.run_with_timeout(
                lambda: self._keys.execute_bulk(batch, verb, *options, at_most_once=at_most_once), self._timeout
            )
        except TimeoutError:
            raise UnavailableError(f"{self._keys.key!r}: no reply within timeout={self._timeout}") from None
        return batch.decode(replies)[0]
