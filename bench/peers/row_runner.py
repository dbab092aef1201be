"""Runs benchmark rows in two phases: all prepare in parallel, then they are timed serially.

Each row has its own process, which isolates its memory, global settings and CUDA errors.
"""

import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

Record = dict[str, Any]

# A task calls its argument once, between its two phases. The call blocks until the host is idle.
Task = Callable[[Callable[[], None]], Record]

MAX_ERROR_LENGTH = 400


def run_task(name: str, task: Task, connection: Connection) -> None:
    """The entry point of a row's process. It sends None when prepared, and then its record."""
    os.setpgid(0, 0)
    start_time = time.monotonic()

    def wait_until_idle() -> None:
        log_message(f"{name}: prepared in {time.monotonic() - start_time:.0f} s")
        connection.send(None)
        connection.recv()

    try:
        connection.send(task(wait_until_idle))
    except Exception as error:
        traceback.print_exc()
        message = " ".join(f"{type(error).__name__}: {error}".split())
        connection.send({"error": message[:MAX_ERROR_LENGTH]})


def log_message(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class RowProcess:
    """The process of one row, which leads a process group with its children."""

    def __init__(self, name: str, task: Task) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(
            target=run_task, args=(name, task, child_connection)
        )
        self.process.start()
        child_connection.close()
        self.terminated = False

    def receive_record(self, deadline: float, phase: str) -> Record | None:
        """Returns None if the row is prepared. Otherwise terminates it, and returns its record."""
        record: Record | None
        try:
            if self.connection.poll(max(0, deadline - time.monotonic())):
                record = self.connection.recv()
            else:
                record = {"error": f"timeout during {phase}"}
        except (EOFError, OSError):
            record = {"error": f"the process crashed during {phase}"}
        if record is not None:
            self.terminate()
        return record

    def measure_row(self, timeout: float) -> Record:
        start_time = time.monotonic()
        with suppress(OSError):  # `receive_record` reports a process that has exited.
            self.connection.send(None)
        record = self.receive_record(start_time + timeout, "measurement")
        assert record is not None, "a task must call wait_until_idle only once"
        return record | {"secondsSpent": round(time.monotonic() - start_time)}

    def terminate(self) -> None:
        if not self.terminated and self.process.pid is not None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()
            self.terminated = True


def run_rows(
    tasks: dict[str, Task], prepare_timeout: float, measure_timeout: float
) -> Iterator[tuple[str, Record]]:
    """Yields each row's record as it finishes. A failed row's record has the key "error"."""
    with ExitStack() as stack:
        processes: dict[str, RowProcess] = {}
        for name, task in tasks.items():
            processes[name] = RowProcess(name, task)
            stack.callback(processes[name].terminate)
        deadline = time.monotonic() + prepare_timeout
        for name, process in processes.items():
            if (record := process.receive_record(deadline, "preparation")) is not None:
                yield name, record
        for name, process in processes.items():
            if not process.terminated:
                yield name, process.measure_row(measure_timeout)
