"""Selects the items of a stream that no worker has seen before."""

import contextlib
import logging
import math
from datetime import timedelta

from ._columns import prepare_selection
from ._filter_keys import BLOOM_PREFIX, FilterKeys
from ._native import Batch, convert_error_reply
from ._transport import AsyncClient, Transport, create_transport
from ._types import Items, Reply, Results, Selection
from .errors import (
    BloomgateError,
    FilterExistsError,
    FilterFillingError,
    FilterNotFoundError,
    ParameterMismatchError,
    ReplyLostError,
)

DEFAULT_CAPACITY = 1_000_000
# The default is low, because each false positive drops a new item.
DEFAULT_ERROR_RATE = 1e-6
# With NX a duplicate is not counted, so one removal makes an item new again. With PARTIAL, an error reply
# means that nothing was added.
ADD_OPTIONS = ("NOCREATE", "NX", "PARTIAL")

logger = logging.getLogger("bloomgate")


class Deduplicator:
    """A filter of the items seen so far, which is created if it is missing. Many workers can share it.

    With `window`, in seconds, an item expires that long after its last occurrence, or after its first if `renew`
    is False. `capacity` is then the number of distinct items in one window.
    """

    def __init__(
        self,
        client: AsyncClient | Transport,
        key: str,
        capacity: int = DEFAULT_CAPACITY,
        error_rate: float = DEFAULT_ERROR_RATE,
        window: int | timedelta | None = None,
        *,
        renew: bool = True,
        ignore_case: bool = False,
    ) -> None:
        self._keys = FilterKeys(create_transport(client), key)
        self._error_rate = error_rate
        self._is_validated = False
        self._reserve_args: list[str | float] = [error_rate, capacity]
        # The values that fields of STATS must have.
        self._required_stats: dict[str, object] = {}
        if window is not None:
            seconds = math.ceil(window.total_seconds() if isinstance(window, timedelta) else window)
            self._reserve_args += ["WINDOW", seconds]
            self._required_stats["window"] = seconds
        for field, is_set in [("norenew", not renew), ("nocase", ignore_case)]:
            if is_set:
                self._reserve_args.append(field.upper())
                self._required_stats[field] = True

    async def filter_new(self, items: Items) -> Selection:
        """Adds `items`, and returns those that were new, in order: as a column of the same kind, or else a list.

        No item is lost. If a failure may have left items in the filter, it logs a warning and returns the whole
        batch. If it raises BloomgateError, nothing was added, and the call can be repeated. A null is always new.
        """
        values, select = prepare_selection(items)
        batch = self._keys.encode_batch(values)
        if not self._is_validated:
            await self._open_filter()
        try:
            is_new = await self._insert_batch(batch)
        except FilterNotFoundError:
            await self._open_filter()
            is_new = await self._insert_batch(batch)
        return select(is_new)

    async def _insert_batch(self, batch: Batch) -> Results:
        replies: list[Reply] = []
        try:
            await self._keys.collect_bulk_replies(batch, "BULKADD", ADD_OPTIONS, replies, at_most_once=True)
            for reply in replies:
                if isinstance(reply, list):
                    raise convert_error_reply(self._keys.key, str(reply[1]))
        except BloomgateError as error:
            bitmaps = (reply[0] if isinstance(reply, list) else reply for reply in replies)
            if not isinstance(error, ReplyLostError) and not any(map(any, bitmaps)):
                raise
            logger.warning("the add to %r failed, so the whole batch counts as new: %r", self._keys.key, error)
            is_new = batch.decode([])
            is_new[:] = [True] * len(is_new)
            return is_new
        is_new = batch.decode(replies)
        for index in batch.list_null_indices():
            is_new[index] = True
        return is_new

    async def _open_filter(self) -> None:
        """Creates the filter if it is missing, and raises if it has other parameters."""
        key = self._keys.key
        self._is_validated = False
        try:
            stats = await self._keys.read_stats()
        except FilterNotFoundError:
            with contextlib.suppress(FilterExistsError):
                await self._keys.transport.execute(f"{BLOOM_PREFIX}.RESERVE", key, *self._reserve_args)
            stats = await self._keys.read_stats()
        if stats["filling"]:
            raise FilterFillingError(f"{key!r} is filling, so it cannot identify new items; finish its initial load")
        if stats["error"] is None or stats["error"] > self._error_rate:
            raise ParameterMismatchError(
                f"{key!r} exists with the error rate {stats['error']}, above error_rate={self._error_rate}"
            )
        for field, expected in self._required_stats.items():
            if stats[field] != expected:
                raise ParameterMismatchError(f"{key!r} exists with {field}={stats[field]}; expected {expected}")
        self._is_validated = True
