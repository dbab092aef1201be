"""Optimised NumPy and PyTorch baselines for PathBenchmark and BoundBenchmark."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import baselines
import numpy as np
import torch
from numpy.typing import NDArray

PATH_COUNT, STEP_COUNT = 1 << 20, 100
TIMESTEP_COUNT = 1000

# Both libraries generate noise on one thread, so each core processes chunks that fit its cache.
CHUNK_SIZE = 1 << 15

FloatArray = NDArray[np.float32]


def compute_path_rows() -> list[tuple[float, float, float]]:
    """Returns each step of the paper's "slightly shaking" task, as x <- gain x + shift + deviation z."""
    h = 3 / STEP_COUNT
    rows = []
    for t in (h * k for k in range(STEP_COUNT, 0, -1)):
        score_error = 1 / (1.1 - math.exp(-2 * t)) + math.cos(2 * math.pi * t) + 1
        contraction = 2 * h / (1 - 0.84 * math.exp(-2 * t))
        shift = contraction * 10 * math.exp(-t) + 2 * h * score_error
        rows.append((1 + h - contraction, shift, math.sqrt(2 * h)))
    return rows


def create_path_baselines() -> baselines.Baselines:
    rows = compute_path_rows()
    final_states = np.empty((PATH_COUNT // CHUNK_SIZE, CHUNK_SIZE), np.float32)

    def run_numpy(seed: int, x: FloatArray) -> None:
        rng = np.random.Generator(np.random.SFC64(seed))
        z = np.empty_like(x)
        rng.standard_normal(dtype=np.float32, out=x)
        for gain, shift, deviation in rows:
            rng.standard_normal(dtype=np.float32, out=z)
            z *= deviation
            z += shift
            x *= gain
            x += z

    def run_torch(seed: int, chunk: FloatArray) -> None:
        rng = torch.Generator().manual_seed(seed)
        x = torch.from_numpy(chunk).normal_(generator=rng)
        z = torch.empty_like(x)
        for gain, shift, deviation in rows:
            torch.add(z.normal_(shift, deviation, generator=rng), x, alpha=gain, out=x)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:

        def map_chunks(
            simulate_chunk: Callable[[int, FloatArray], None],
        ) -> baselines.Call:
            return lambda: list(
                pool.map(simulate_chunk, range(len(final_states)), final_states)
            )

        yield "NumPy in threads", map_chunks(run_numpy)
        yield "PyTorch in threads", map_chunks(run_torch)

    yield "NumPy", lambda: run_numpy(0, final_states)
    yield "PyTorch", lambda: run_torch(0, final_states)
    yield "compiled", compile_path_steps(PATH_COUNT, "cpu")


def compile_path_steps(path_count: int, device: str) -> baselines.Call:
    @torch.compile(dynamic=False)
    def apply_step(x: torch.Tensor, row: torch.Tensor) -> torch.Tensor:
        return row[0] * x + row[1] + row[2] * torch.randn_like(x)

    row_tensors = [torch.tensor(row, device=device) for row in compute_path_rows()]

    def simulate_paths() -> None:
        x = torch.randn(path_count, device=device)
        for row in row_tensors:
            x = apply_step(x, row)

    return baselines.capture_graph(simulate_paths, device)


def create_exact_baselines() -> baselines.Baselines:
    betas = np.linspace(1e-4, 0.02, TIMESTEP_COUNT)
    times = np.concatenate([[0], -0.5 * np.cumsum(np.log1p(-betas))])

    def run_numpy() -> list[int]:
        step_lengths = times[1:, None] - times
        losses = -1 / np.expm1(-2 * times[1:, None])
        costs = np.where(
            step_lengths > 0, (losses + step_lengths) * step_lengths, np.inf
        )
        total_costs = np.empty_like(costs)
        min_costs = np.full((STEP_COUNT + 1, TIMESTEP_COUNT + 1), np.inf)
        min_costs[0, 0] = 0
        for step in range(STEP_COUNT):
            np.add(costs, min_costs[step], out=total_costs).min(
                axis=1, out=min_costs[step + 1, 1:]
            )
        timestep_indices = [TIMESTEP_COUNT]
        for step in reversed(range(STEP_COUNT)):
            timestep_indices.append(
                int(np.argmin(costs[timestep_indices[-1] - 1] + min_costs[step]))
            )
        return timestep_indices

    yield "NumPy", run_numpy
