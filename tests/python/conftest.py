"""Fixtures for the Python package. `make test-clients` starts the servers, and describes them in the environment.

TOPOLOGY is `single`, `sentinel` or `cluster`. REDIS_URL names a primary, and SERVER_PIDS every data node.
"""

import asyncio
import contextlib
import inspect
import os
import signal
import subprocess
import uuid

import bloomgate
import pytest
import redis
import redis.asyncio
from reply_dropper import ReplyDropper

TOPOLOGY = os.environ.get("TOPOLOGY", "single")


def create_client(library, **options):
    """Returns a client of `library`, which is `redis` or `redis.asyncio`, with its default retry policy."""
    if TOPOLOGY == "sentinel":
        return library.Sentinel([("127.0.0.1", int(os.environ["SENTINEL_PORT"]))]).master_for("main", **options)
    client_class = library.RedisCluster if TOPOLOGY == "cluster" else library.Redis
    return client_class(host="127.0.0.1", port=options.pop("port", get_server_port()), **options)


def get_server_port():
    return int(os.environ["REDIS_URL"].rsplit(":", 1)[1])


class Awaited:
    """Wraps an object of `bloomgate.asyncio`, and runs each coroutine that its methods return."""

    def __init__(self, target, runner):
        self.target, self.runner = target, runner

    def __getattr__(self, name):
        member = getattr(self.target, name)
        if inspect.iscoroutinefunction(member):
            return lambda *args: self.runner.run(member(*args))
        return member


@pytest.fixture(params=["blocking", "asyncio"])
def create_remote(request):
    """Returns a function that creates a remote class, by its name, on a new client."""
    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:

        def create(class_name, *args, client_options=None, **kwargs):
            if request.param == "blocking":
                client = stack.enter_context(create_client(redis, **client_options or {}))
                return getattr(bloomgate, class_name)(client, *args, **kwargs)
            client = create_client(redis.asyncio, **client_options or {})
            stack.callback(lambda: runner.run(client.aclose()))
            return Awaited(getattr(bloomgate.asyncio, class_name)(client, *args, **kwargs), runner)

        yield create


@pytest.fixture
def client():
    with create_client(redis) as connection:
        yield connection


@pytest.fixture
def key():
    return uuid.uuid4().hex


@pytest.fixture
def run_cli(tmp_path):
    """Returns a function that runs the CLI with `lines` as its input, and returns its output lines."""

    def run(args, lines=()):
        command = [os.environ["BLOOMGATE_TOOL"], *args.split()]
        text = "".join(f"{line}\n" for line in lines)
        result = subprocess.run(command, input=text, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run


@pytest.fixture
def reply_dropper():
    """Yields a proxy for every node, and the client options that use it."""
    if TOPOLOGY == "sentinel":
        pytest.skip("Sentinel gives the client the primary's own address")
    with ReplyDropper() as dropper:
        if TOPOLOGY == "cluster":
            yield dropper, {"address_remap": lambda address: ("127.0.0.1", dropper.get_proxy_port(address[1]))}
        else:
            yield dropper, {"port": dropper.get_proxy_port(get_server_port())}


@contextlib.contextmanager
def suspend_servers():
    pids = [int(pid) for pid in os.environ["SERVER_PIDS"].split()]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
