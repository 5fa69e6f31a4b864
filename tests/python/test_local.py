"""Filters in the Python process, and filter files."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import bloomgate
import pytest

CLASSES = [bloomgate.BloomFilter, bloomgate.CuckooFilter, bloomgate.CountingFilter]
ITEMS = [f"id:{index}" for index in range(20_000)]


@pytest.mark.parametrize("filter_class", CLASSES)
def test_filter_grows_and_keeps_its_error_rate(filter_class):
    local_filter = filter_class(capacity=1_000, error_rate=0.01)
    assert [local_filter.add("a"), local_filter.add(b"a"), "a" in local_filter] == [True, False, True]
    local_filter.add_many(ITEMS)
    assert all(local_filter.contains_many(ITEMS)) and all(item in local_filter for item in ITEMS)
    assert sum(local_filter.contains_many(range(100_000))) < 1_200
    assert local_filter.get_stats()["layers"] > 1


@pytest.mark.parametrize("filter_class", CLASSES[1:])
def test_remove_takes_one_occurrence_and_validates_first(filter_class):
    local_filter = filter_class(100, 1e-9, ignore_case=True)
    local_filter.add_many(["Ada", "ADA", *ITEMS])
    with pytest.raises(TypeError):
        local_filter.remove_many([*ITEMS, 1.5])
    assert all(local_filter.contains_many(ITEMS))
    assert [local_filter.remove("ada") for _ in range(3)] == [True, True, False]


def test_invalid_parameters_raise():
    with pytest.raises(ValueError, match="error rate"):
        bloomgate.BloomFilter(10, 1.5)
    with pytest.raises(ValueError, match="capacity"):
        bloomgate.CuckooFilter(0)
    with pytest.raises(MemoryError, match="lower the capacity"):
        bloomgate.BloomFilter(10**12)


@pytest.mark.parametrize("filter_class", CLASSES)
def test_saved_file_is_read_by_load_and_cli(filter_class, tmp_path, run_cli):
    local_filter = filter_class(100, 1e-9)
    local_filter.add_many(ITEMS)
    local_filter.save(tmp_path / "f")
    loaded = bloomgate.load(str(tmp_path / "f"))
    assert type(loaded) is filter_class and loaded.get_stats() == local_filter.get_stats()
    assert run_cli("check f --local --absent", [*ITEMS, "other"]) == ["other"]


@pytest.mark.parametrize("options", ["", "--compact", "--cuckoo --shards 3", "--compact --shards 5 --ignore-case"])
def test_cli_file_is_read_and_updated(options, tmp_path, run_cli):
    run_cli(
        f"load f --local --error 1e-9 --capacity 1000 {options}".replace("--capacity 1000 --compact", "--compact"),
        ITEMS,
    )
    loaded = bloomgate.load(tmp_path / "f")
    assert all(loaded.contains_many(ITEMS)) and all(item in loaded for item in ITEMS)
    assert ("ID:1" in loaded) == ("--ignore-case" in options)
    assert loaded.add("new") and loaded.add_many(["newer", "new"]) == [True, False]
    loaded.save(tmp_path / "f")
    assert run_cli("check f --local --absent", ["new", "newer", "id:7", "other"]) == ["other"]


def test_compact_filter_is_smaller():
    compact = bloomgate.build_compact(range(200_000), error_rate=1e-9)
    assert all(compact.contains_many(range(200_000))) and -1 not in compact
    assert compact.get_stats()["bytes"] < 0.75 * bloomgate.BloomFilter(200_000, 1e-9).get_stats()["bytes"]
    assert "ADA" in bloomgate.build_compact(["Ada"], ignore_case=True)


def test_exported_filter_keeps_its_state(client, key, tmp_path, run_cli):
    client.execute_command("GBF.INSERT", key, "WINDOW", 1000, "ITEMS", "a")
    run_cli(f"export {key} window")
    window = bloomgate.load(tmp_path / "window")
    assert window.add("b") and window.contains_many("abc"[i] for i in range(2)) == [True, True]

    client.execute_command("GBF.INSERT", f"{key}-stale", "ITEMS", "a")
    client.execute_command("GBF.SETSTALE", f"{key}-stale", "YES")
    run_cli(f"export {key}-stale stale")
    with pytest.raises(bloomgate.StaleFilterError):
        bloomgate.load(tmp_path / "stale")


@pytest.mark.parametrize("filter_class", CLASSES)
def test_damaged_file_raises(filter_class, tmp_path):
    path = tmp_path / "f"
    local_filter = filter_class(50)
    local_filter.add_many(range(100))
    local_filter.save(path)
    content = path.read_bytes()
    rng = random.Random(1)
    variants = [content + b"x"] + [content[:length] for length in range(len(content))]
    variants += [
        content[:i] + bytes([content[i] ^ 1 << rng.randrange(8)]) + content[i + 1 :] for i in range(len(content))
    ]
    for variant in variants:
        path.write_bytes(variant)
        with pytest.raises(bloomgate.InvalidFileError):
            bloomgate.load(path)


def test_file_errors_are_os_errors(tmp_path):
    with pytest.raises(FileNotFoundError):
        bloomgate.load(tmp_path / "missing")
    with pytest.raises(FileNotFoundError):
        bloomgate.BloomFilter(10).save(tmp_path / "missing" / "f")


@pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced address space limit")
def test_oversized_file_raises_memory_error(tmp_path):
    bloomgate.BloomFilter(50_000_000).save(tmp_path / "f")
    code = """
import bloomgate, resource
limit_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 30_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, limit_bytes))
bloomgate.load("f")
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and "MemoryError: f: the filter needs" in result.stderr, result.stderr


@pytest.mark.parametrize("filter_class", CLASSES)
def test_threads_share_a_filter(filter_class, tmp_path):
    local_filter = filter_class(100, 1e-9)

    def add_and_query(worker_index):
        items = [f"{worker_index}:{item}" for item in ITEMS]
        # The generator uses the filter while `add_many` reads it.
        assert all(local_filter.add_many(item for item in items[100:] if item not in local_filter))
        assert all(local_filter.add(item) for item in items[:50])
        assert all(local_filter.add_many([item]) == [True] for item in items[50:100])
        local_filter.save(tmp_path / "f")
        return all(local_filter.contains_many(items)) and all(local_filter.contains_many(items[:10]))

    with ThreadPoolExecutor(8) as executor:
        assert all(executor.map(add_and_query, range(8)))
    assert local_filter.get_stats()["items"] == 8 * len(ITEMS)
