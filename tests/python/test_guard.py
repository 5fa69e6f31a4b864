"""Guard, on every topology."""

import gc
import os
import socket
import threading
import time

import bloomgate
import pytest
import redis
from conftest import TOPOLOGY, suspend_servers

# Far above any delay of a loaded machine, so that only the tests of outages reach it.
LONG_TIMEOUT = 60


def test_lookup_is_negative_only_if_certain(create_remote, client, key, caplog):
    guard = create_remote("Guard", key, timeout=LONG_TIMEOUT)
    guard.add(1)
    assert guard.may_exist(2) and not client.exists(key)
    client.execute_command("GBF.RESERVE", key, 1e-9, 100, "FILLING")
    assert guard.may_exist(2)
    client.delete(key)
    client.execute_command("GBF.RESERVE", key, 1e-9, 100)
    guard.add(1)
    guard.remove(1)
    assert (guard.may_exist(1), guard.may_exist("1"), guard.may_exist(2)) == (True, True, False)
    client.execute_command("GBF.SETSTALE", key, "YES")
    assert guard.may_exist(2)
    assert guard.fail_open_count == 3
    causes = [type(record.args[1]) for record in caplog.records if record.name == "bloomgate"]
    assert causes == [bloomgate.FilterNotFoundError, bloomgate.FilterFillingError, bloomgate.StaleFilterError]
    with pytest.raises(TypeError, match="float"):
        guard.may_exist(1.0)


def test_sharded_filter_supports_every_call(create_remote, key, run_cli):
    run_cli(f"load {key} --cuckoo --shards 4 --error 1e-9", range(20))
    guard = create_remote("Guard", key, timeout=LONG_TIMEOUT)
    for user_id in range(10):
        guard.remove(user_id)
        guard.add(user_id + 20)
    assert [user_id for user_id in range(40) if guard.may_exist(user_id)] == list(range(10, 30))
    assert guard.fail_open_count == 0


def test_remove_is_never_repeated(create_remote, client, key, reply_dropper, caplog):
    dropper, client_options = reply_dropper
    client.execute_command("CBF.INSERT", key, "ITEMS", "a", "a")
    guard = create_remote("Guard", key, timeout=LONG_TIMEOUT, client_options=client_options)
    dropper.drop_reply(b"BULKDEL")
    guard.remove("a")
    assert (client.execute_command("CBF.COUNT", key, "a"), dropper.match_count) == (1, 1)
    assert "is not retried" in caplog.text


def test_suspended_server_fails_open_before_client_times_out(create_remote, client, key):
    client.execute_command("GBF.RESERVE", key, 1e-9, 100)
    # With no socket timeout, only the guard's timeout can end a call.
    client_options = {"socket_timeout": None}
    guard = create_remote("Guard", key, timeout=0.05, client_options=client_options)
    wait_for_negative(guard)
    with suspend_servers():
        # The first call has a connection, and the others block in a handshake.
        assert all(guard.may_exist("absent") for _ in range(3))
        with pytest.raises(bloomgate.UnavailableError, match="timeout=0.05"):
            guard.add("a")
        guard.remove("a")
    wait_for_negative(guard)


@pytest.mark.skipif(TOPOLOGY != "single", reason="the client would discover the other nodes")
def test_unreachable_server_fails_open(create_remote):
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        guard = create_remote("Guard", "f", timeout=0.05, client_options={"port": reserved_socket.getsockname()[1]})
        assert guard.may_exist(1)
        with pytest.raises(bloomgate.UnavailableError):
            guard.add(1)


@pytest.mark.skipif(TOPOLOGY != "sentinel", reason="needs Sentinel")
def test_replica_client_is_never_trusted():
    replica = redis.Sentinel([("127.0.0.1", int(os.environ["SENTINEL_PORT"]))]).slave_for("main")
    with pytest.raises(ValueError, match="master_for"):
        bloomgate.Guard(replica, "f").add(1)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_workers_restart_after_fork_and_end_with_guard(client, key):
    client.execute_command("GBF.RESERVE", key, 1e-9, 100)
    earlier_threads = set(threading.enumerate())
    guard = bloomgate.Guard(client, key, timeout=LONG_TIMEOUT)
    assert not guard.may_exist(1)
    workers = set(threading.enumerate()) - earlier_threads
    if (pid := os.fork()) == 0:
        os._exit(guard.may_exist(1))
    assert os.waitpid(pid, 0)[1] == 0
    del guard
    for worker in workers:
        deadline = time.monotonic() + LONG_TIMEOUT
        while worker.is_alive() and time.monotonic() < deadline:
            gc.collect()
    assert workers and not any(worker.is_alive() for worker in workers)


def wait_for_negative(guard):
    deadline = time.monotonic() + LONG_TIMEOUT
    while guard.may_exist("absent"):
        assert time.monotonic() < deadline
