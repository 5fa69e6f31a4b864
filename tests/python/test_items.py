"""Every container of the same values gives the same items."""

import enum
import json
import subprocess
import sys

import bloomgate
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

TEXTS = ["ada", "", "two\nlines\r\n", " josé 😀 ", None, "x" * 100, "a\0b", "ada"]
INTEGERS = [0, -7, None, 2**63 - 1, -(2**63), 42]


def slice_and_chunk(values, arrow_type):
    return pa.chunked_array([pa.array(values[:1] + values[:3], arrow_type)[1:], [], values[3:]], arrow_type)


def mask_nulls(values, fill_value):
    return np.ma.array([fill_value if value is None else value for value in values], mask=[v is None for v in values])


def encode_texts(values):
    return [value and value.encode() if value != "" else b"" for value in values]


TEXT_CONTAINERS = {
    "tuple": tuple,
    "iterator": iter,
    "bytes": encode_texts,
    "numpy-object": lambda values: np.array(values, dtype=object),
    "numpy-string": lambda values: np.array(values, dtype=np.dtypes.StringDType(na_object=None)),
    "numpy-masked": lambda values: mask_nulls(values, ""),
    "pandas": pd.Series,
    "pandas-object": lambda values: pd.Series(values, dtype=object),
    "pandas-python": lambda values: pd.Series(values, dtype="string[python]"),
    "pandas-category": lambda values: pd.Series(values, dtype="category"),
    "pandas-index": pd.Index,
    "polars": pl.Series,
    "polars-sliced": lambda values: pl.concat([pl.Series(["-", *values[:3]]), pl.Series(values[3:])])[1:],
    "polars-category": lambda values: pl.Series(values, dtype=pl.Categorical),
    "polars-binary": lambda values: pl.Series(encode_texts(values)),
    "arrow": pa.array,
    "arrow-sliced": lambda values: pa.array([None, "-", None, *values, "-"])[3:-1],
    "arrow-chunked": lambda values: slice_and_chunk(values, pa.large_string()),
    "arrow-binary": lambda values: slice_and_chunk(encode_texts(values), pa.binary()),
    "arrow-dictionary": lambda values: pa.array(values).dictionary_encode(null_encoding="encode"),
}
INTEGER_CONTAINERS = {
    "digits": lambda values: [value if value is None else str(value) for value in values],
    "numpy-scalars": lambda values: [value if value is None else np.int64(value) for value in values],
    "numpy-masked": lambda values: mask_nulls(values, 0),
    "pandas": lambda values: pd.Series(values, dtype="Int64"),
    "polars": pl.Series,
    "arrow-chunked": lambda values: slice_and_chunk(values, pa.int64()),
}
CASES = [pytest.param(TEXTS, convert, id=f"text-{name}") for name, convert in TEXT_CONTAINERS.items()] + [
    pytest.param(INTEGERS, convert, id=f"integer-{name}") for name, convert in INTEGER_CONTAINERS.items()
]


def assert_same_items(values, create_container):
    """Removal through a list empties the filter only if the container has added the same items."""
    counting_filter = bloomgate.CountingFilter(len(values), 1e-12)
    expected = bloomgate.CountingFilter(len(values), 1e-12).add_many(values)
    assert list(counting_filter.add_many(create_container())) == expected
    is_item = [value is not None for value in values]
    assert list(counting_filter.contains_many(create_container())) == is_item
    assert counting_filter.remove_many(values) == is_item
    assert counting_filter.get_stats()["items"] == 0


@pytest.mark.parametrize(("values", "convert"), CASES)
def test_container_equals_list(values, convert):
    assert_same_items(values, lambda: convert(values))


@pytest.mark.parametrize("dtype", ["i1", ">i2", "u4", "u8", "S5", "U5", ">U3"])
def test_fixed_width_array_equals_its_list(dtype):
    array = np.tile(np.array([0, 1, 99, -1 if "u" not in dtype else 127]), 30_000).astype(dtype)[::-3]
    assert_same_items(array.tolist(), lambda: array)


def test_nulls_keep_their_indices_across_chunks():
    values = [None if index % 7 < 2 else f"id:{index}" for index in range(50_000)]
    assert_same_items(values, lambda: pa.array(values))
    assert_same_items([None] * 3, lambda: pa.nulls(3))


def test_result_is_list_or_array():
    bloom_filter = bloomgate.BloomFilter(10)
    assert bloom_filter.add_many(item for item in "aa") == [True, False]
    assert bloom_filter.contains_many([]) == []
    for column in [np.array(["a"]), pd.Series(["a"]), pl.Series(["a"]), pa.array(["a"])]:
        results = bloom_filter.contains_many(column)
        assert (type(results), results.dtype, results.tolist()) == (np.ndarray, np.dtype(bool), [True])


def test_integer_is_its_decimal_digits():
    bloom_filter = bloomgate.BloomFilter(10, 1e-12)
    bloom_filter.add_many([2**70, enum.IntEnum("Number", {"SEVEN": 7}).SEVEN, np.uint64(2**64 - 1), bytearray(b"x")])
    assert all(bloom_filter.contains_many([str(2**70), b"7", 2**64 - 1, "x"]))
    assert None not in bloom_filter


@pytest.mark.parametrize(
    ("items", "type_name"),
    [
        ([1.5], "float"),
        ([True], "bool"),
        ([("a",)], "tuple"),
        ("abc", "one str"),
        (np.array([1.0]), "float64"),
        (np.array([True]), "bool"),
        (np.zeros((2, 2), int), "ndarray of shape"),
        (pd.Series([1, None]), "float64"),
        (pd.DataFrame({"a": [1]}), "DataFrame"),
        (pl.Series([1.0]), "float64"),
        (pa.array([1.0], pa.float32()), "float32"),
        (pa.array([1], pa.timestamp("s")), "timestamp"),
    ],
)
def test_unsupported_type_is_named(items, type_name):
    with pytest.raises(TypeError, match=type_name):
        bloomgate.BloomFilter(10).add_many(items)


def test_pandas_column_needs_no_pyarrow():
    code = """
import sys; sys.modules["pyarrow"] = None
import bloomgate, pandas
columns = [pandas.Series(["a", None]), pandas.Series([1, None], dtype="Int64")]
print([bloomgate.BloomFilter(9).add_many(column).tolist() for column in columns])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[[True, False], [True, False]]\n"


def test_items_agree_with_cli_and_raw_commands(client, key, run_cli):
    values = [value for value in TEXTS + INTEGERS if value is not None]
    records = [json.dumps(value) for value in values]
    run_cli(f"load {key} --format json --error 1e-12", records)
    remote_filter = bloomgate.RemoteFilter(client, key)
    assert all(client.execute_command("GBF.MCHECK", key, *values))
    for column in [TEXTS, pa.array(TEXTS), pl.Series(INTEGERS)]:
        expected = [value is not None for value in (TEXTS if len(column) == len(TEXTS) else INTEGERS)]
        assert list(remote_filter.contains_many(column)) == expected
    remote_filter.add_many(np.array([1234]))
    assert run_cli(f"check {key}", ["1234", "1235"]) == ["1234"]
