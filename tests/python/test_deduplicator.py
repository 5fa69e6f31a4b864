"""Deduplicator, on every topology."""

from datetime import timedelta

import bloomgate
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

ITEMS = [f"id:{index}" for index in range(40_000)]


def test_filter_is_created_and_recreated(create_remote, client, key):
    deduplicator = create_remote("Deduplicator", key, 1_000, 1e-9, timedelta(hours=1), renew=False, ignore_case=True)
    for _ in range(2):
        assert deduplicator.filter_new(iter(["a", None, "b", "A", 7])) == ["a", None, "b", 7]
        assert deduplicator.filter_new(["7", "c", None]) == ["c", None]
        stats = bloomgate.RemoteFilter(client, key).get_stats()
        assert (stats["window"], stats["norenew"], stats["error"]) == (3_600, True, 1e-9)
        client.delete(key)
    assert deduplicator.filter_new([]) == []


@pytest.mark.parametrize(
    "convert", [np.array, pd.Series, pd.Index, pl.Series, pa.array, lambda v: pa.chunked_array([v])]
)
def test_column_yields_column_of_same_kind(client, key, convert):
    new_items = bloomgate.Deduplicator(client, key, 100).filter_new(convert(["a", "b", "a"]))
    assert type(new_items) is type(convert(["a"])) and np.asarray(new_items).tolist() == ["a", "b"]


def test_existing_shards_are_shared_with_cli(create_remote, key, run_cli):
    assert run_cli(f"dedupe {key} --shards 3 --error 1e-9", ITEMS[:50]) == ITEMS[:50]
    assert create_remote("Deduplicator", key).filter_new(ITEMS[:100]) == ITEMS[50:100]
    assert run_cli(f"dedupe {key}", ITEMS[:101]) == ITEMS[100:101]


def test_filter_with_other_parameters_is_rejected(create_remote, client, key):
    client.execute_command("GBF.RESERVE", key, 0.01, 100)
    for options, cause in [({}, "error rate 0.01"), ({"error_rate": 0.01, "window": 9}, "window=0")]:
        with pytest.raises(bloomgate.ParameterMismatchError, match=cause):
            create_remote("Deduplicator", key, **options).filter_new(["a"])


def test_invalid_item_adds_nothing(create_remote, key):
    deduplicator = create_remote("Deduplicator", key, 50_000, 1e-12)
    with pytest.raises(TypeError):
        deduplicator.filter_new([*ITEMS, 1.5])
    assert deduplicator.filter_new(ITEMS) == ITEMS


@pytest.mark.parametrize("skip_count", [0, 1])
def test_lost_reply_loses_no_item(create_remote, key, reply_dropper, skip_count):
    dropper, client_options = reply_dropper
    deduplicator = create_remote("Deduplicator", key, 50_000, 1e-12, client_options=client_options)
    dropper.drop_reply(b"BULKADD", skip_count)
    assert deduplicator.filter_new(ITEMS) == ITEMS
    assert dropper.match_count == skip_count + 1
    assert deduplicator.filter_new([ITEMS[0], "other"]) == ["other"]


def test_full_filter_loses_no_item(create_remote, client, key):
    client.execute_command("GBF.RESERVE", key, 1e-9, 10, "NONSCALING")
    deduplicator = create_remote("Deduplicator", key)
    assert deduplicator.filter_new(ITEMS[:20]) == ITEMS[:20]
    with pytest.raises(bloomgate.FilterFullError):
        deduplicator.filter_new(ITEMS[:20])
