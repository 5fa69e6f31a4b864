"""Sends commands through the caller's redis-py client, and converts its exceptions."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeAlias, TypeVar

import redis
import redis.asyncio
from redis.client import NEVER_DECODE

from ._native import convert_error_reply
from ._types import Reply
from .errors import ReplyLostError, UnavailableError

T = TypeVar("T")
Operation: TypeAlias = Callable[[], Coroutine[Any, Any, T]]
AsyncClient: TypeAlias = redis.asyncio.Redis | redis.asyncio.RedisCluster
# The blocking and the asyncio clients have the same methods, and no common type.
AnyClient: TypeAlias = Any
# What such a method returns: a value, or an awaitable of it.
ClientResult: TypeAlias = Any

CLIENT_ERRORS = (redis.RedisError, redis.exceptions.RedisClusterException, OSError)
# Bitmaps are binary, also for a client with decode_responses.
UNDECODED: dict[str, Any] = {NEVER_DECODE: True}


class Transport(ABC):
    """The I/O of the remote classes, whose logic is written once, as coroutines."""

    async def execute(self, name: str, key: str, *args: bytes | str | float, at_most_once: bool = False) -> Reply:
        """Executes a command on the primary that has `key`, and returns the undecoded reply.

        Unless `at_most_once` is set, the client's retry policy applies.
        """
        command = (name, key, *args)
        with convert_client_errors(key, UnavailableError):
            client = self.get_client()
            if isinstance(client, redis.RedisCluster | redis.asyncio.RedisCluster):
                return await self._execute_in_cluster(client, key, command, at_most_once)
            pool = client.connection_pool
            if not getattr(pool, "is_master", True):
                raise ValueError("client must come from Sentinel's master_for, since a replica can lack recent adds")
            if not at_most_once:
                return await self.resolve(client.execute_command(*command, **UNDECODED))
            connection = await self.resolve(pool.get_connection())
            try:
                self.check_deadline()
                with convert_client_errors(key, ReplyLostError):
                    await self.resolve(connection.send_command(*command))
                    return await self.resolve(connection.read_response(disable_decoding=True))
            finally:
                await self.resolve(pool.release(connection))

    async def _execute_in_cluster(
        self, client: AnyClient, key: str, command: tuple[Any, ...], at_most_once: bool
    ) -> Reply:
        if isinstance(client, redis.asyncio.RedisCluster):
            await client.initialize()  # Until then it knows neither the slots nor the commands' keys.
        reads_replicas = client.read_from_replicas or client.load_balancing_strategy is not None
        if not at_most_once and not reads_replicas:
            return await self.resolve(client.execute_command(*command, **UNDECODED))
        while True:
            self.check_deadline()
            primary = client.get_node_from_key(key)
            # With an explicit node, the client follows redirects and does not retry.
            with convert_client_errors(key, ReplyLostError):
                reply = await self.resolve(client.execute_command(*command, target_nodes=primary, **UNDECODED))
            # After a MOVED redirect, it may have sent a lookup to a replica.
            if at_most_once or client.get_node_from_key(key).name == primary.name:
                return reply

    @abstractmethod
    def get_client(self) -> AnyClient: ...

    @abstractmethod
    async def resolve(self, result: ClientResult) -> Reply:
        """Returns the value of a call to the client, whose `result` is an awaitable for an asyncio client."""

    @abstractmethod
    async def run_with_timeout(self, operation: Operation[T], timeout: float) -> T:
        """Runs `operation`. Raises TimeoutError after `timeout` seconds, whatever the client's settings."""

    @abstractmethod
    def check_deadline(self) -> None:
        """Raises TimeoutError if the caller of `run_with_timeout` is no longer waiting."""


class AsyncTransport(Transport):
    def __init__(self, client: AsyncClient) -> None:
        if not isinstance(client, AsyncClient):
            raise TypeError(f"client must be a redis.asyncio client, not {describe_type(client)}")
        self._client = client

    def get_client(self) -> AsyncClient:
        return self._client

    async def resolve(self, result: ClientResult) -> Reply:
        return await result

    async def run_with_timeout(self, operation: Operation[T], timeout: float) -> T:
        async with asyncio.timeout(timeout):
            return await operation()

    def check_deadline(self) -> None:
        """The timeout cancels the operation, so it cannot be late."""


def create_transport(client: AsyncClient | Transport) -> Transport:
    return client if isinstance(client, Transport) else AsyncTransport(client)


def describe_type(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


@contextlib.contextmanager
def convert_client_errors(key: str, connection_error_class: type[UnavailableError]) -> Iterator[None]:
    try:
        yield
    except redis.ResponseError as error:
        raise convert_error_reply(key, str(error)) from error
    except CLIENT_ERRORS as error:
        raise connection_error_class(f"{key!r}: {type(error).__name__}: {error}") from error
