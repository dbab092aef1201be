"""An inter-process lock on the GPU, held while Adastep or a peer autotunes its kernels by timing them."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch


@contextmanager
def lock_device(lock_file: Path) -> Iterator[None]:
    """Holds an exclusive lock on `lock_file`. The kernel releases it if the process crashes."""
    with lock_file.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def lock_after_compile(lock_file: Path) -> Iterator[Callable[..., Any]]:
    """Yields Inductor as a `torch.compile` backend that locks the device once a graph is compiled.

    Compilation then runs in parallel with other processes, and the first call, in which Triton and
    cuDNN autotune, does not. The lock is released when the context exits.
    """
    with ExitStack() as stack:
        locked = False

        def compile_graph(graph: torch.fx.GraphModule, inputs: list[Any]) -> Any:
            nonlocal locked
            compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
            if not locked:
                stack.enter_context(lock_device(lock_file))
                locked = True
            return compiled

        yield compile_graph
