"""The package's type aliases."""

from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

Item: TypeAlias = bytes | bytearray | str | SupportsIndex
# Arrays and columns are iterable too.
Items: TypeAlias = Iterable[Item | None]
# A `list[bool]`, or a NumPy array of bool if the batch was an array or a column.
Results: TypeAlias = Any
# The new items of a batch: a container of the batch's own kind if that is an array or a column, and otherwise a list.
Selection: TypeAlias = Any
# An array or a column of an optional library, or any other value that the caller has passed as a batch.
Column: TypeAlias = Any
# An undecoded reply of the server.
Reply: TypeAlias = Any
Stats: TypeAlias = dict[str, Any]
