"""Sliding-window filters: fetch a URL once a day, and register a metric name once an hour."""

import os
import time

import redis
from bloomgate import Deduplicator


def main() -> None:
    client = redis.Redis.from_url(os.environ["REDIS_URL"])

    urls = Deduplicator(client, "example:urls", capacity=100_000, error_rate=1e-9, window=24 * 3600)
    pages = [[f"https://example.com/{(page * 100 + link) % 10_000}" for link in range(300)] for page in range(100)]
    print(f"Links found: {sum(map(len, pages)):,}")
    print(f"  to fetch: {sum(len(urls.filter_new(links)) for links in pages):,}")

    # The window is one second instead of an hour, so that the example can wait for it to expire.
    metrics = Deduplicator(client, "example:metrics", capacity=10_000, error_rate=1e-9, window=1)
    samples = [f"host{host}.{name}" for host in range(100) for name in ("cpu", "memory", "disk")] * 100
    print(f"Metric samples: {len(samples):,}")
    print(f"  names to register: {len(metrics.filter_new(samples)):,}")
    time.sleep(1.5)
    print(f"  and again after an idle window: {len(metrics.filter_new(samples)):,}")
    client.delete("example:urls", "example:metrics")


if __name__ == "__main__":
    main()
