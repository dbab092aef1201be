"""The optimization loop of the scripts that train small models."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch


def minimize_loss(
    module: Any, compute_loss: Callable[[], torch.Tensor], seconds: float
) -> None:
    """Runs AdamW for `seconds` of CPU time, with a warm-up and a cosine decay."""
    parameters = list(module.parameters())
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.99), fused=True)
    start_time = time.process_time()
    losses: list[float] = []
    while (progress := (time.process_time() - start_time) / seconds) < 1:
        warm_up = min(1, (len(losses) + 1) / 30)
        learning_rate = 1.5e-3 * warm_up * (1 + math.cos(math.pi * progress))
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimizer.step()
        losses.append(loss.item())
        if len(losses) % 200 == 0:
            print(
                f"{progress:.0%}: step {len(losses)}, loss {np.mean(losses[-200:]):.4f}"
            )
