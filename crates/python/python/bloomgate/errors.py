"""The package's exceptions. Invalid arguments raise the built-in TypeError and ValueError."""


class BloomgateError(Exception):
    """The base class of the exceptions below."""


class FilterNotFoundError(BloomgateError):
    """The filter does not exist."""


class FilterExistsError(BloomgateError):
    """The filter that was to be created already exists."""


class ShardLostError(BloomgateError):
    """A sharded filter exists, and one of its shards does not. Reload the filter."""


class FilterFillingError(BloomgateError):
    """The filter's initial load is unfinished, so it rejects lookups and removals."""


class StaleFilterError(BloomgateError):
    """The filter may have lost items in a crash or a failover. Reload it."""


class FilterFullError(BloomgateError):
    """The filter is at its capacity, and does not grow."""


class WrongTypeError(BloomgateError):
    """The key is not one of Bloomgate's filters."""


class RemovalUnsupportedError(BloomgateError):
    """The filter is a Bloom filter. Only cuckoo and counting filters support removal."""


class ParameterMismatchError(BloomgateError):
    """The filter exists with parameters other than the requested ones."""


class InvalidFileError(BloomgateError):
    """The file is damaged, or is not a filter file."""


class ServerError(BloomgateError):
    """The server replied with an error that has no class of its own."""


class UnavailableError(BloomgateError):
    """The server could not be reached, or did not reply in time."""


class ReplyLostError(UnavailableError):
    """A command has no reply, and the server may have executed it."""
