"""Bloom, counting and cuckoo filters with no false negatives, in this process or on a server.

An item is bytes, a str (as UTF-8) or an int (as decimal digits). A batch is an iterable of items, a NumPy
array, or a pandas, Polars or pyarrow column. `bloomgate.asyncio` has the remote classes for asyncio.
"""

from . import asyncio
from ._blocking import Deduplicator, Guard, RemoteFilter
from ._native import BloomFilter, CountingFilter, CuckooFilter, Filter, MultisetFilter, build_compact, load
from .errors import (
    BloomgateError,
    FilterFillingError,
    FilterFullError,
    FilterNotFoundError,
    InvalidFileError,
    ParameterMismatchError,
    RemovalUnsupportedError,
    ReplyLostError,
    ServerError,
    ShardLostError,
    StaleFilterError,
    UnavailableError,
    WrongTypeError,
)

__all__ = [
    "BloomFilter",
    "BloomgateError",
    "CountingFilter",
    "CuckooFilter",
    "Deduplicator",
    "Filter",
    "FilterFillingError",
    "FilterFullError",
    "FilterNotFoundError",
    "Guard",
    "InvalidFileError",
    "MultisetFilter",
    "ParameterMismatchError",
    "RemoteFilter",
    "RemovalUnsupportedError",
    "ReplyLostError",
    "ServerError",
    "ShardLostError",
    "StaleFilterError",
    "UnavailableError",
    "WrongTypeError",
    "asyncio",
    "build_compact",
    "load",
]
