"""RemoteFilter, on every topology."""

import bloomgate
import pytest
import redis
from conftest import TOPOLOGY, get_server_port

ITEMS = [f"Id:{index}" for index in range(40_000)]
CLIENT_OPTIONS = [
    {"protocol": 2},
    {"protocol": 3},
    {"protocol": 2, "decode_responses": True},
    {"protocol": 3, "decode_responses": True},
]


@pytest.mark.parametrize("client_options", CLIENT_OPTIONS, ids=str)
@pytest.mark.parametrize("kind", ["--cuckoo", "--counting --shards 3 --ignore-case"])
def test_batches_agree_with_cli(create_remote, key, run_cli, kind, client_options):
    run_cli(f"load {key} --error 1e-9 --capacity 50000 {kind}", ["first"])
    remote_filter = create_remote("RemoteFilter", key, client_options=client_options)
    assert remote_filter.add_many(["first", None, *ITEMS]) == [False, False] + [True] * len(ITEMS)
    assert run_cli(f"check {key} --absent", [*ITEMS, "other"]) == ["other"]
    assert all(remote_filter.remove_many(ITEMS[::2]))
    assert remote_filter.contains_many(ITEMS) == [False, True] * (len(ITEMS) // 2)
    stats = remote_filter.get_stats()
    assert (stats["items"], stats["error"], stats["stale"]) == (2 + len(ITEMS) // 2, 1e-9, False)
    assert stats["shards"] == (3 if "shards" in kind else None)


def test_object_follows_replacement_of_filter(create_remote, key, run_cli):
    remote_filter = create_remote("RemoteFilter", key)
    for kind in ["--shards 2", "--shards 2 --cuckoo", "--shards 5", "--counting", "--compact", "--shards 2"]:
        with pytest.raises(bloomgate.FilterNotFoundError):
            remote_filter.contains_many(["a"])
        run_cli(f"load {key} --error 1e-9 {kind}", ITEMS[:100])
        assert remote_filter.contains_many(ITEMS[:101]) == [True] * 100 + [False]
        run_cli(f"delete {key}")


def test_errors_are_typed(create_remote, client, key, run_cli):
    remote_filter = create_remote("RemoteFilter", key)
    cases = [
        ([], remote_filter.add_many, bloomgate.FilterNotFoundError),
        ([], remote_filter.remove_many, bloomgate.FilterNotFoundError),
        (["GBF.RESERVE 1e-9 9 FILLING"], remote_filter.contains_many, bloomgate.FilterFillingError),
        (["GBF.RESERVE 1e-9 9", "GBF.SETSTALE YES"], remote_filter.contains_many, bloomgate.StaleFilterError),
        (["GBF.RESERVE 1e-9 9 NONSCALING"], remote_filter.add_many, bloomgate.FilterFullError),
        (["GBF.RESERVE 1e-9 9"], remote_filter.remove_many, bloomgate.RemovalUnsupportedError),
        (["SET text"], remote_filter.contains_many, bloomgate.WrongTypeError),
        (["SADD member"], remote_filter.add_many, bloomgate.WrongTypeError),
    ]
    for commands, method, error_class in cases:
        for name, *args in map(str.split, commands):
            client.execute_command(name, key, *args)
        with pytest.raises(error_class, match=key):
            method(ITEMS[:100])
        client.delete(key)

    run_cli(f"load {key} --shards 2", ITEMS[:100])
    client.delete(f"{key}:1/2")
    for method in [remote_filter.add_many, remote_filter.contains_many]:
        with pytest.raises(bloomgate.ShardLostError):
            method(ITEMS[:100])


@pytest.mark.parametrize(
    ("method", "verb", "expected_count"), [("add_many", b"BULKADD", 3), ("remove_many", b"BULKDEL", 1)]
)
def test_write_is_not_resent(create_remote, client, key, reply_dropper, method, verb, expected_count):
    dropper, client_options = reply_dropper
    client.execute_command("CBF.INSERT", key, "ITEMS", "a", "a")
    remote_filter = create_remote("RemoteFilter", key, client_options=client_options)
    assert remote_filter.contains_many(["a"]) == [True]
    dropper.drop_reply(verb)
    with pytest.raises(bloomgate.ReplyLostError):
        getattr(remote_filter, method)(["a"])
    assert client.execute_command("CBF.COUNT", key, "a") == expected_count

    dropper.drop_reply(b"BULKEXISTS")
    assert remote_filter.contains_many(["a"]) == [True]


def test_large_batch_is_split(client, key, reply_dropper, create_remote):
    dropper, client_options = reply_dropper
    client.execute_command("GBF.RESERVE", key, 0.01, 100)
    dropper.drop_reply(b"PREFIXED", skip_count=100)
    create_remote("RemoteFilter", key, client_options=client_options).contains_many(["x" * 1_000] * 2_000)
    assert dropper.match_count == 4


def test_client_of_other_kind_is_rejected():
    with pytest.raises(TypeError, match="redis.asyncio.client.Redis"):
        bloomgate.RemoteFilter(redis.asyncio.Redis(port=get_server_port()), "f")
    with pytest.raises(TypeError, match="redis.client.Redis"):
        bloomgate.asyncio.RemoteFilter(redis.Redis(port=get_server_port()), "f")


@pytest.mark.skipif(TOPOLOGY != "cluster", reason="needs a cluster")
@pytest.mark.parametrize(
    "client_options", [{}, {"load_balancing_strategy": redis.cluster.LoadBalancingStrategy.ROUND_ROBIN}]
)
def test_shard_is_followed_through_each_step_of_migration(create_remote, client, key, run_cli, client_options):
    run_cli(f"load {key} --counting --error 1e-9 --shards 4", ITEMS[:100])
    remote_filter = create_remote("RemoteFilter", key, client_options=client_options)
    for migrated_key in [f"{key}:0/4", key]:
        slot, source_node = client.keyslot(migrated_key), client.get_node_from_key(migrated_key)
        target_node = next(node for node in client.get_primaries() if node.name != source_node.name)
        source, target = (redis.Redis(port=node.port) for node in (source_node, target_node))
        source_id, target_id = (node.execute_command("CLUSTER", "MYID") for node in (source, target))
        keys = source.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 100)
        for node, command in [
            (target, ["CLUSTER", "SETSLOT", slot, "IMPORTING", source_id]),
            (source, ["CLUSTER", "SETSLOT", slot, "MIGRATING", target_id]),
            (source, ["MIGRATE", "127.0.0.1", target_node.port, "", 0, 60_000, "KEYS", *keys]),
            (target, ["CLUSTER", "SETSLOT", slot, "NODE", target_id]),
            (source, ["CLUSTER", "SETSLOT", slot, "NODE", target_id]),
        ]:
            node.execute_command(*command)
            assert all(remote_filter.add_many(ITEMS[100:200]))
            assert all(remote_filter.remove_many(ITEMS[100:200]))
            assert remote_filter.contains_many(ITEMS[:200]) == [True] * 100 + [False] * 100
        client.exists(migrated_key)  # Its MOVED reply updates the client's slot table.
