"""The remote classes for a blocking redis-py client. Each runs the coroutines of its asyncio counterpart."""

import functools
import math
import time
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeAlias, TypeVar

import redis

from . import _deduplicator, _guard, _remote_filter
from ._transport import ClientResult, Operation, Transport, describe_type
from ._types import Item, Items, Reply, Results, Selection, Stats
from ._worker_pool import WorkerPool

T = TypeVar("T")
Client: TypeAlias = redis.Redis | redis.RedisCluster

# The time at which the caller stops waiting for the current worker's operation.
current_deadline = ContextVar("current_deadline", default=math.inf)


class BlockingTransport(Transport):
    """A transport whose coroutines block instead of suspending."""

    def __init__(self, client: Client | Callable[[], Client]) -> None:
        if not isinstance(client, Client) and not callable(client):
            raise TypeError(f"client must be a blocking redis-py client, not {describe_type(client)}")
        self._get_client = functools.cache(client) if callable(client) else lambda: client
        self._workers = WorkerPool()

    def get_client(self) -> Client:
        return self._get_client()

    async def resolve(self, result: ClientResult) -> Reply:
        return result

    async def run_with_timeout(self, operation: Operation[T], timeout: float) -> T:
        deadline = time.monotonic() + timeout

        def run_operation() -> T:
            current_deadline.set(deadline)
            return run_coroutine(operation())

        return self._workers.call(run_operation, deadline)

    def check_deadline(self) -> None:
        if time.monotonic() > current_deadline.get():
            raise TimeoutError


def run_coroutine(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends, with no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("a blocking operation has suspended")


def copy_docstrings(source: type) -> Callable[[type[T]], type[T]]:
    """Returns a class decorator that copies the docstrings of `source` and its public methods."""

    def decorate_class(target: type[T]) -> type[T]:
        target.__doc__ = source.__doc__
        for name, member in vars(target).items():
            if not name.startswith("_") and callable(member):
                member.__doc__ = getattr(source, name).__doc__
        return target

    return decorate_class


@copy_docstrings(_remote_filter.RemoteFilter)
class RemoteFilter:
    def __init__(self, client: Client | Callable[[], Client], key: str) -> None:
        self._filter = _remote_filter.RemoteFilter(BlockingTransport(client), key)

    def add_many(self, items: Items) -> Results:
        return run_coroutine(self._filter.add_many(items))

    def contains_many(self, items: Items) -> Results:
        return run_coroutine(self._filter.contains_many(items))

    def remove_many(self, items: Items) -> Results:
        return run_coroutine(self._filter.remove_many(items))

    def get_stats(self) -> Stats:
        return run_coroutine(self._filter.get_stats())


@copy_docstrings(_guard.Guard)
class Guard:
    def __init__(
        self, client: Client | Callable[[], Client], key: str, timeout: float = _guard.DEFAULT_TIMEOUT
    ) -> None:
        self._guard = _guard.Guard(BlockingTransport(client), key, timeout)

    @property
    def fail_open_count(self) -> int:
        """The number of times that `may_exist` has returned True because of a failure."""
        return self._guard.fail_open_count

    def may_exist(self, item: Item) -> bool:
        return run_coroutine(self._guard.may_exist(item))

    def add(self, item: Item) -> None:
        run_coroutine(self._guard.add(item))

    def remove(self, item: Item) -> None:
        run_coroutine(self._guard.remove(item))


@copy_docstrings(_deduplicator.Deduplicator)
class Deduplicator:
    def __init__(
        self,
        client: Client | Callable[[], Client],
        key: str,
        capacity: int = _deduplicator.DEFAULT_CAPACITY,
        error_rate: float = _deduplicator.DEFAULT_ERROR_RATE,
        window: int | timedelta | None = None,
        *,
        renew: bool = True,
        ignore_case: bool = False,
    ) -> None:
        self._deduplicator = _deduplicator.Deduplicator(
            BlockingTransport(client), key, capacity, error_rate, window, renew=renew, ignore_case=ignore_case
        )

    def filter_new(self, items: Items) -> Selection:
        return run_coroutine(self._deduplicator.filter_new(items))
