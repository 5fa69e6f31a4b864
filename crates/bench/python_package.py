"""Times the Python package by the application's clock. Arguments: Bloomgate's URL, and optionally RedisBloom's."""

import collections
import functools
import importlib
import statistics
import sys
import time
from collections.abc import Callable, Container, Sequence, Sized
from typing import Any

import bloomgate
import redis

# Not every one of these has type information.
abloom, fastbloom_rs, pyarrow, rbloom = map(importlib.import_module, ["abloom", "fastbloom_rs", "pyarrow", "rbloom"])

ROUND_COUNT = 5
REMOTE_CAPACITY, REMOTE_ITEM_COUNT, MADD_ITEM_COUNT = 10_000_000, 200_000, 1_000
LARGE_CAPACITY, LARGE_ITEM_COUNT = 75_000_000, 1_000_000  # 100 MB at 0.01.
SMALL_CAPACITY = 100_000

Operation = Callable[[Any], object]


def generate_urls(round_index: int, count: int) -> list[str]:
    return [f"https://example.com/articles/{round_index}/{index}?page=1" for index in range(count)]


def measure_ns(operation: Operation, items: Sized) -> float:
    start_ns = time.perf_counter_ns()
    operation(items)
    return (time.perf_counter_ns() - start_ns) / len(items)


def print_header(title: str, columns: Sequence[str]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def print_row(label: str, times_ns: Sequence[float | None], min_ratio: float | None) -> None:
    """Compares the last of `times_ns` with the lowest of the others."""
    *peer_times, own_time = times_ns
    ratio = min(filter(None, peer_times), default=0) / (own_time or 1)
    target = f"{min_ratio}x{' **missed**' if 0 < ratio < min_ratio else ''}" if min_ratio else ""
    cells = [f"{ns:.1f}" if ns else "" for ns in times_ns]
    print(f"| {label} | {' | '.join(cells)} | {f'{ratio:.2f}x' if ratio else ''} | {target} |")


def send_batches(method: Callable[..., object], items: list[str]) -> None:
    for start in range(0, len(items), MADD_ITEM_COUNT):
        method("k", *items[start : start + MADD_ITEM_COUNT])


def call_each(method: Operation, items: Sequence[Any]) -> None:
    for item in items:
        method(item)


def query_each(container: Container[str], items: Sequence[str]) -> int:
    present_count = 0
    for item in items:
        if item in container:
            present_count += 1
    return present_count


def compare_remote(url: str, peer_url: str | None) -> None:
    client, peer = redis.Redis.from_url(url), redis.Redis.from_url(peer_url) if peer_url else None
    for connection in filter(None, [client, peer]):
        connection.bf().reserve("k", 1e-6, REMOTE_CAPACITY)
    remote_filter, guard = bloomgate.RemoteFilter(client, "k"), bloomgate.Guard(client, "k")
    deduplicator = bloomgate.Deduplicator(client, "k")
    # Each row's label, peer command, operation, conversion of its items, and target.
    rows: list[tuple[str, str, Operation, Callable[[list[str]], Sized], float | None]] = [
        ("add_many, list", "madd", remote_filter.add_many, list, 7),
        ("add_many, Arrow column", "madd", remote_filter.add_many, pyarrow.array, 10),
        ("contains_many, list", "mexists", remote_filter.contains_many, list, 7),
        ("contains_many, Arrow column", "mexists", remote_filter.contains_many, pyarrow.array, 10),
        ("filter_new, list", "madd", deduplicator.filter_new, list, None),
    ]
    print_header(
        "URLs at 1e-6, against redis-py's batches of 1,000",
        ["Call", "RedisBloom ns", "Bloomgate ns", "Ratio", "Target"],
    )
    for row_index, (label, peer_command, operation, convert, min_ratio) in enumerate(rows):
        peer_samples, samples = [], []
        for round_index in range(ROUND_COUNT):
            # The lookups query the items that the first rows have added.
            items = generate_urls(row_index % 2 * 10 + row_index // 4 * 20 + round_index, REMOTE_ITEM_COUNT)
            if peer:
                peer_samples.append(
                    measure_ns(functools.partial(send_batches, getattr(peer.bf(), peer_command)), items)
                )
            samples.append(measure_ns(operation, convert(items)))
        print_row(label, [statistics.median(peer_samples) if peer else None, statistics.median(samples)], min_ratio)
    items = generate_urls(0, 5_000)
    peer_ns = (
        measure_ns(functools.partial(call_each, functools.partial(peer.bf().exists, "k")), items) if peer else None
    )
    print_row(
        "Guard.may_exist, against exists",
        [peer_ns, measure_ns(functools.partial(call_each, guard.may_exist), items)],
        None,
    )


def create_filters(capacity: int) -> list[Any]:
    peers = [abloom.BloomFilter(capacity, 0.01, serializable=True), rbloom.Bloom(capacity, 0.01)]
    return [*peers, fastbloom_rs.BloomFilter(capacity, 0.01), bloomgate.BloomFilter(capacity, 0.01)]


def list_batch_operations(filters: list[Any]) -> dict[str, list[Operation]]:
    """abloom and rbloom have no batch lookup, so their fastest form is a map over `__contains__`."""

    def map_lookups(container: Container[str], items: list[str]) -> list[bool]:
        return list(map(container.__contains__, items))

    return {
        "Add a list, 100 MB": [filters[0].update, filters[1].update, filters[2].add_str_batch, filters[3].add_many],
        "Query a list, 100 MB": [
            *(functools.partial(map_lookups, peer) for peer in filters[:2]),
            functools.partial(filters[2].contains_str_batch, check_type=False),
            filters[3].contains_many,
        ],
    }


def list_single_operations(filters: list[Any]) -> dict[str, list[Operation]]:
    return {
        "Add one item, in cache": [functools.partial(call_each, container.add) for container in filters],
        "Query one item, in cache": [functools.partial(query_each, container) for container in filters],
    }


def compare_local(operations_by_label: dict[str, list[Operation]], item_count: int, min_ratio: float) -> None:
    samples = collections.defaultdict(list)
    # The first round faults in the filters' pages.
    for round_index in range(ROUND_COUNT + 1):
        for label, operations in operations_by_label.items():
            # Each operation gets new strings, since rbloom would otherwise find their hashes cached.
            samples[label].append(
                [measure_ns(operation, generate_urls(round_index, item_count)) for operation in operations]
            )
    for label, rounds in samples.items():
        print_row(label, [statistics.median(times) for times in zip(*rounds[1:], strict=True)], min_ratio)


def main() -> None:
    compare_remote(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else None)
    print_header(
        "In process, URLs at 0.01",
        ["Workload", "abloom ns", "rbloom ns", "fastbloom-rs ns", "Bloomgate ns", "Ratio", "Target"],
    )
    compare_local(list_batch_operations(create_filters(LARGE_CAPACITY)), LARGE_ITEM_COUNT, 2)
    compare_local(list_single_operations(create_filters(SMALL_CAPACITY)), SMALL_CAPACITY // (ROUND_COUNT + 1), 1)


if __name__ == "__main__":
    main()
