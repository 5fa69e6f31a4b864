"""Finds a filter's shards and family on the server, and sends commands to its keys."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from ._native import Batch, ShardMap, combine_stats, find_command_prefix
from ._transport import Transport
from ._types import Items, Reply, Stats
from .errors import FilterNotFoundError, RemovalUnsupportedError, ShardLostError, WrongTypeError

T = TypeVar("T")

BLOOM_PREFIX = "GBF"


@dataclass(frozen=True)
class Layout:
    """The keys of a filter, and the prefix of its family's commands."""

    shard_map: ShardMap
    prefix: str

    @property
    def is_sharded(self) -> bool:
        return self.shard_map.manifest is not None


class FilterKeys:
    """The keys of the filter `key`. The filter may be missing, or be replaced by another kind at any time."""

    def __init__(self, transport: Transport, key: str) -> None:
        self.transport, self.key = transport, key
        # Commands are sent on this assumption, and the reply WRONGTYPE corrects it.
        self._layout = Layout(ShardMap(key, None), BLOOM_PREFIX)

    def encode_batch(self, items: Items) -> Batch:
        return Batch(items, self._layout.shard_map)

    async def execute_bulk(self, batch: Batch, verb: str, *options: str, at_most_once: bool = False) -> list[bytes]:
        """Sends the requests of `batch`, and returns their bitmaps."""
        replies: list[Reply] = []
        await self.collect_bulk_replies(batch, verb, (*options, "BITMAP"), replies, at_most_once)
        return replies

    async def collect_bulk_replies(
        self, batch: Batch, verb: str, options: tuple[str, ...], replies: list[Reply], at_most_once: bool
    ) -> None:
        """Appends to `replies`, which after an exception has those of the requests that succeeded."""

        async def send_requests(layout: Layout) -> None:
            if verb == "BULKDEL" and layout.prefix == BLOOM_PREFIX:
                # Raises if the key is missing or has another family.
                await self._execute(layout, "STATS", layout.shard_map.shard_keys[0])
                raise RemovalUnsupportedError(f"{self.key!r} is a Bloom filter, which does not support removal")
            for chunk_index in range(batch.route(layout.shard_map)):
                for key, payload in batch.list_requests(chunk_index, layout.shard_map):
                    args: tuple[str | bytes, ...] = ("PREFIXED", *options, payload)
                    replies.append(await self._execute(layout, verb, key, *args, at_most_once=at_most_once))

        await self._run_with_layout(send_requests, can_repeat=lambda: not replies)

    async def read_stats(self) -> Stats:
        async def read_shards(layout: Layout) -> Stats:
            replies = [await self._execute(layout, "STATS", key) for key in layout.shard_map.shard_keys]
            return combine_stats(list(map(list_fields, replies)), layout.is_sharded)

        return await self._run_with_layout(read_shards, can_repeat=lambda: True)

    async def _run_with_layout(self, operation: Callable[[Layout], Awaitable[T]], can_repeat: Callable[[], bool]) -> T:
        layout = self._layout
        # Without its manifest, a filter is missing, so writers add nothing to the shards that remain.
        if layout.is_sharded and await self._read_manifest() != layout.shard_map.manifest:
            layout = await self._discover_layout()
        try:
            return await operation(layout)
        except WrongTypeError:
            if not can_repeat():
                raise
        return await operation(await self._discover_layout())

    async def _execute(
        self, layout: Layout, verb: str, key: str, *args: bytes | str, at_most_once: bool = False
    ) -> Reply:
        try:
            return await self.transport.execute(f"{layout.prefix}.{verb}", key, *args, at_most_once=at_most_once)
        except FilterNotFoundError:
            if layout.is_sharded:
                raise ShardLostError(f"the shard {key!r} is missing; reload the filter") from None
            raise

    async def _discover_layout(self) -> Layout:
        shard_map = ShardMap(self.key, await self._read_manifest())
        for key in shard_map.shard_keys:
            type_name = await self.transport.execute("TYPE", key)
            if type_name != b"none":
                prefix = find_command_prefix(type_name)
                if prefix is None:
                    raise WrongTypeError(f"{key!r} has the type {type_name.decode()}, which is not a filter")
                break
        else:
            prefix = BLOOM_PREFIX
        self._layout = layout = Layout(shard_map, prefix)
        return layout

    async def _read_manifest(self) -> bytes | None:
        try:
            return await self.transport.execute("GET", self.key)
        except WrongTypeError:
            return None


def list_fields(reply: Reply) -> list[tuple[bytes, Reply]]:
    """Returns the names and values of a map, which is a flat array in RESP2."""
    return list(reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2], strict=True))
