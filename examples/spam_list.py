"""Loads spam senders into a ribbon filter, and compares its memory usage with a Bloom filter and a Redis set."""

import os
import subprocess
import tempfile
from collections.abc import Iterator

import bloomgate
import redis

SENDER_COUNT = 500_000
RIBBON_KEY, BLOOM_KEY, SET_KEY = "example:spam-ribbon", "example:spam-bloom", "example:spam-set"
CLI = os.environ.get("BLOOMGATE_TOOL", "bloomgate")


def generate_batches(prefix: str) -> Iterator[list[str]]:
    for start in range(0, SENDER_COUNT, 10_000):
        yield [f"{prefix}{number}@example.com" for number in range(start, start + 10_000)]


def load_file(key: str, path: str, *options: str) -> None:
    """Loads the file at `path` into `key` with the CLI. A nightly reload would add --replace."""
    subprocess.run([CLI, "load", key, path, "--error", "0.0001", *options], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    client = redis.Redis.from_url(os.environ["REDIS_URL"], socket_timeout=10)
    with tempfile.NamedTemporaryFile("w") as senders:
        for batch in generate_batches("spammer"):
            print(*batch, sep="\n", file=senders, flush=True)
            client.sadd(SET_KEY, *batch)
        load_file(RIBBON_KEY, senders.name, "--compact")
        load_file(BLOOM_KEY, senders.name)

    def count_blocked(prefix: str) -> int:
        spam = bloomgate.RemoteFilter(client, RIBBON_KEY)
        return sum(sum(spam.contains_many(batch)) for batch in generate_batches(prefix))

    print(f"Listed senders: {SENDER_COUNT:,}")
    print(f"  blocked: {count_blocked('spammer'):,}")
    print(f"False positives among as many unlisted senders: {count_blocked('friend'):,}")
    print(f"Bytes as a ribbon filter: {client.memory_usage(RIBBON_KEY):,}")
    print(f"Bytes as a Bloom filter: {client.memory_usage(BLOOM_KEY):,}")
    print(f"Bytes as a set: {client.memory_usage(SET_KEY, samples=0):,}")
    client.delete(RIBBON_KEY, BLOOM_KEY, SET_KEY)


if __name__ == "__main__":
    main()
