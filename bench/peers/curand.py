"""cuRAND's Philox, from the library that PyTorch for CUDA has loaded. Constants are from curand.h."""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial

import torch

PHILOX4_32_10 = 161
OUT_OF_RANGE = 104

# Dynamic ordering lets cuRAND size its grid for the GPU. Host generators reject it.
ORDERINGS = {"cuRAND": 101, "cuRAND, dynamic ordering": 104}


def create_normal_baselines(
    output: torch.Tensor,
) -> Iterator[tuple[str, Callable[[], None]]]:
    """Yields calls that fill `output`, on the default stream, where PyTorch records its events."""
    library = ctypes.CDLL("libcurand.so.10")
    constructor_name = (
        "curandCreateGenerator" if output.is_cuda else "curandCreateGeneratorHost"
    )
    address, element_count = (
        ctypes.c_void_p(output.data_ptr()),
        ctypes.c_size_t(output.numel()),
    )

    def fill_output(generator: ctypes.c_void_p) -> None:
        mean, standard_deviation = ctypes.c_float(0), ctypes.c_float(1)
        check_status(
            library.curandGenerateNormal(
                generator, address, element_count, mean, standard_deviation
            )
        )

    for name, ordering in ORDERINGS.items():
        generator = ctypes.c_void_p()
        check_status(library[constructor_name](ctypes.byref(generator), PHILOX4_32_10))
        status = library.curandSetGeneratorOrdering(generator, ordering)
        if status != OUT_OF_RANGE:
            check_status(status)
            yield name, partial(fill_output, generator)
        check_status(library.curandDestroyGenerator(generator))


def check_status(status: int) -> None:
    if status:
        raise RuntimeError(f"cuRAND returned status {status}")
