"""Runs calls in background threads, so that a caller can stop waiting for one.

redis-py has no deadline for a whole command: each connection attempt, handshake, Sentinel query and retry has
a timeout of its own. ThreadPoolExecutor does not suit, because it delays the process's exit until its calls
end, and does not survive a fork.
"""

import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
# The exception of a call, or else None and its result.
Outcome: TypeAlias = tuple[BaseException | None, Any]
# One worker's queue. None stops the worker.
TaskQueue: TypeAlias = "SimpleQueue[tuple[Callable[[], Any], SimpleQueue[Outcome]] | None]"

# This also bounds the threads and connections that an unresponsive server can occupy.
MAX_WORKER_COUNT = 32


class WorkerPool:
    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._idle_workers: SimpleQueue[TaskQueue] = SimpleQueue()
        self._worker_indices = itertools.count()
        self._pid = os.getpid()

    def call(self, function: Callable[[], T], deadline: float) -> T:
        """Returns `function()`, or raises TimeoutError when `time.monotonic()` reaches `deadline`."""
        if self._pid != os.getpid():
            self._reset()  # A forked process has none of its parent's threads.
        if self._idle_workers.empty() and next(self._worker_indices) < MAX_WORKER_COUNT:
            self._start_worker()
        outcomes: SimpleQueue[Outcome] = SimpleQueue()
        try:
            worker = self._idle_workers.get(timeout=max(0, deadline - time.monotonic()))
            worker.put((function, outcomes))
            error, result = outcomes.get(timeout=max(0, deadline - time.monotonic()))
        except Empty:
            raise TimeoutError from None
        if error is not None:
            raise error
        return result

    def _start_worker(self) -> None:
        tasks: TaskQueue = SimpleQueue()
        threading.Thread(target=run_worker, args=(tasks, self._idle_workers), name="bloomgate", daemon=True).start()
        weakref.finalize(self, tasks.put, None)
        self._idle_workers.put(tasks)


def run_worker(tasks: TaskQueue, idle_workers: SimpleQueue[TaskQueue]) -> None:
    while task := tasks.get():
        outcome: Outcome
        try:
            outcome = (None, task[0]())
        except BaseException as error:
            outcome = (error, None)
        idle_workers.put(tasks)
        task[1].put(outcome)
        del task, outcome  # They refer to the pool, which could then never be collected.
