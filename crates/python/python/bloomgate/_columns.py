"""Recognizes the containers of NumPy, pandas and the Arrow libraries, without importing them."""

import importlib
import itertools
import sys
from collections.abc import Callable
from types import ModuleType

from ._types import Column, Results, Selection


def normalize_batch(items: Column) -> tuple[Column, ModuleType | None]:
    """Returns the values in a form that the extension reads, and NumPy if the results are to be an array."""
    if isinstance(items, str | bytes | bytearray):
        raise TypeError(f"items must be an iterable of items, not one {type(items).__name__}")
    if not is_column(items):
        return items, None
    if len(getattr(items, "shape", ())) > 1:
        raise TypeError(f"items must be one column, not a {type(items).__name__} of shape {items.shape}")
    numpy = importlib.import_module("numpy")
    if is_from_pandas(items):
        items = convert_pandas_column(items, numpy)
    # Objects and variable-width strings have no fixed-size elements, and a masked element becomes None.
    if isinstance(items, numpy.ndarray) and (items.dtype.kind in "OT" or hasattr(items, "mask")):
        items = items.tolist()
    return items, numpy


def convert_pandas_column(column: Column, numpy: ModuleType) -> Column:
    if isinstance(column.dtype, numpy.dtype) and column.dtype.kind != "O":
        return column.to_numpy()
    # pandas exports through pyarrow, which it has imported if that is installed.
    if column.dtype != object and sys.modules.get("pyarrow") and hasattr(column, "__arrow_c_stream__"):
        return column
    return column.to_numpy(dtype=object, na_value=None)


def prepare_selection(items: Column) -> tuple[Column, Callable[[Results], Selection]]:
    """Returns `items` in a form that can be read twice, and a function that selects from it by a mask."""
    if is_numpy_array(items) or is_from_pandas(items):
        return items, items.__getitem__
    if is_column(items):
        return items, items.filter
    values = list(normalize_batch(items)[0])
    return values, lambda mask: list(itertools.compress(values, mask))


def is_column(items: object) -> bool:
    is_arrow = hasattr(items, "__arrow_c_stream__") or hasattr(items, "__arrow_c_array__")
    return is_arrow or is_numpy_array(items) or is_from_pandas(items)


def is_numpy_array(items: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(items, numpy.ndarray)


def is_from_pandas(items: object) -> bool:
    return hasattr(items, "isna") and hasattr(items, "to_numpy")
