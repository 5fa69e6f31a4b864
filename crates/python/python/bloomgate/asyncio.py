"""The remote classes for a `redis.asyncio` client. The blocking classes run these same coroutines."""

from ._deduplicator import Deduplicator
from ._guard import Guard
from ._remote_filter import RemoteFilter

__all__ = ["Deduplicator", "Guard", "RemoteFilter"]
