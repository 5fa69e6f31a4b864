"""Uses a filter to reject requests for unknown ids before they reach the database behind a cache."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable

import bloomgate
import redis

ROW_COUNT = 300_000
FILTER = "example:user-ids"


class Users:
    """A SQLite table behind a Redis cache, guarded by an unsharded Bloom filter (BF) or counting filter (CBF)."""

    def __init__(self, cache: redis.Redis, db: sqlite3.Connection, family: str) -> None:
        self.cache, self.db, self.family = cache, db, family
        self.guard = bloomgate.Guard(cache, FILTER, timeout=2.0)
        self.query_count = 0
        # Held for the duration of each write. Across processes, use a database lock; see export_ids.sh.
        self.write_lock = threading.Lock()

    def send_command(self, verb: str, *args: str | float) -> object:
        return self.cache.execute_command(f"{self.family}.{verb}", FILTER, *args)

    def get_name(self, user_id: int) -> bytes | None:
        with contextlib.suppress(redis.RedisError):
            name = self.cache.get(f"example:user:{user_id}")
            if isinstance(name, bytes):
                return name
        if not self.guard.may_exist(user_id):
            return None
        self.query_count += 1
        row = self.db.execute("SELECT name FROM users WHERE id = ?", (user_id,)).fetchone()
        if row is None:
            return None
        with contextlib.suppress(redis.RedisError):
            self.cache.set(f"example:user:{user_id}", row[0], ex=60)
        return row[0]

    def insert_user(self, user_id: int, name: bytes) -> None:
        with self.write_lock, self.db:  # The id is added before the commit. Any exception rolls the row back.
            self.db.execute("INSERT INTO users VALUES (?, ?)", (user_id, name))
            self.guard.add(user_id)

    def delete_user(self, user_id: int) -> None:
        with self.write_lock:
            with self.db:
                had_row = self.db.execute("DELETE FROM users WHERE id = ?", (user_id,)).rowcount
            with contextlib.suppress(redis.RedisError):  # If this fails, the cached name expires by its TTL.
                self.cache.delete(f"example:user:{user_id}")
            # After the commit, and only if there was a row: deleting an id that was never added can remove another.
            if had_row:
                self.guard.remove(user_id)

    def load_filter(self, after_batch: Callable[[], None]) -> None:
        """Performs the initial load, a nightly reload or a recovery. If it fails, call it again."""
        try:
            self.send_command("RESERVE", 0.001, ROW_COUNT * 11 // 10, "FILLING")
        except redis.ResponseError as error:
            if str(error) != "item exists":
                raise
        rebuild_id = str(self.send_command("REBUILD", "START"))
        with self.write_lock:  # Waits for the writes that began before START.
            pass
        rows = self.db.execute("SELECT id FROM users")
        while batch := rows.fetchmany(10_000):
            bloomgate.RemoteFilter(self.cache, FILTER).add_many(user_id for (user_id,) in batch)
            after_batch()
        self.send_command("REBUILD", "FINISH", rebuild_id)

    def count_queries(self, ids: Iterable[int]) -> int:
        initial_count = self.query_count
        for user_id in ids:
            self.get_name(user_id)
        return self.query_count - initial_count


def run_demo(cache: redis.Redis, family: str) -> None:
    db = sqlite3.connect(":memory:")
    with db:
        db.execute("CREATE TABLE users (id INTEGER PRIMARY KEY, name BLOB)")
        db.executemany("INSERT INTO users VALUES (?, ?)", ((n, b"user %d" % n) for n in range(1, ROW_COUNT + 1)))
    users = Users(cache, db, family)
    unknown_ids = [*range(-1, -10_001, -1), *range(10**15, 10**15 + 10_000)]
    valid_ids = list(range(2, ROW_COUNT, 500))
    rejected_count = 0

    def simulate_traffic() -> None:
        """Inserts one user, and looks up existing users."""
        nonlocal rejected_count
        valid_ids.append(ROW_COUNT + len(valid_ids))
        users.insert_user(valid_ids[-1], b"ada")
        rejected_count += sum(not users.guard.may_exist(user_id) for user_id in valid_ids[-100:] + valid_ids[:50])

    print(f"{family}: database queries for {len(unknown_ids):,} unknown ids: {users.count_queries(unknown_ids):,}")
    users.load_filter(simulate_traffic)
    print(f"  after the first load: {users.count_queries(unknown_ids):,}")
    deleted_ids = range(3, ROW_COUNT, 3_000)
    for user_id in deleted_ids:
        users.delete_user(user_id)
    print(f"  for {len(deleted_ids)} deleted ids: {users.count_queries(deleted_ids)}")
    users.load_filter(simulate_traffic)
    print(f"  the same after the nightly reload: {users.count_queries(deleted_ids)}")
    cache.delete(FILTER)
    simulate_traffic()
    print(f"  for unknown ids while the filter is missing: {users.count_queries(unknown_ids):,}")
    users.load_filter(simulate_traffic)
    print(f"  after its recovery: {users.count_queries(unknown_ids):,}")
    rejected_count += sum(users.get_name(user_id) is None for user_id in valid_ids)
    print(f"  valid requests rejected: {rejected_count}")
    cache.delete(FILTER, *cache.scan_iter("example:user:*", count=1000))


def main() -> None:
    cache = redis.Redis.from_url(os.environ["REDIS_URL"])
    for family in ("BF", "CBF"):
        run_demo(cache, family)


if __name__ == "__main__":
    main()
