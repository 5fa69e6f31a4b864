"""Batch operations on a filter on a server."""

from ._filter_keys import FilterKeys
from ._transport import AsyncClient, Transport, create_transport
from ._types import Items, Results, Stats


class RemoteFilter:
    """An existing filter on a server, of any family, sharded or not.

    A large batch is sent as several commands, so after an exception a part of it may have been applied.
    """

    def __init__(self, client: AsyncClient | Transport, key: str) -> None:
        self._keys = FilterKeys(create_transport(client), key)

    async def add_many(self, items: Items) -> Results:
        """Adds `items`, and returns whether each was new. No command is resent, and no filter is created."""
        batch = self._keys.encode_batch(items)
        return batch.decode(await self._keys.execute_bulk(batch, "BULKADD", "NOCREATE", at_most_once=True))

    async def contains_many(self, items: Items) -> Results:
        """Returns whether each of `items` may be present. Raises if a negative result could be false."""
        batch = self._keys.encode_batch(items)
        return batch.decode(await self._keys.execute_bulk(batch, "BULKEXISTS"))

    async def remove_many(self, items: Items) -> Results:
        """Removes one occurrence of each of `items`, and returns whether there was one.

        Remove only items that were added, and do not retry: an extra removal can lose another item.
        """
        batch = self._keys.encode_batch(items)
        return batch.decode(await self._keys.execute_bulk(batch, "BULKDEL", at_most_once=True))

    async def get_stats(self) -> Stats:
        """Returns the fields of the command STATS for the whole filter, and `shards`."""
        return await self._keys.read_stats()
