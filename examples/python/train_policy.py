"""Trains the examples' model: a flow-matching policy that generates a trajectory to a goal.

A sample is 8 points in the plane, on a path from the origin that curves left or
right. Requires torch and onnx, and takes about 30 s on one core.
"""

import math
from pathlib import Path

import torch
from torch import Tensor, nn

OUTPUT_FILE = (
    Path(__file__).parents[1] / "src/main/resources/adastep/examples/policy.onnx"
)
POINT_COUNT = 8
HIDDEN_SIZE = 64
UPDATE_COUNT = 6000
BATCH_SIZE = 256
GOAL_DROPOUT_RATE = 0.15


class Policy(nn.Module):
    """Predicts the velocity z - x0. A goal of (0, 0) means unconditional."""

    def __init__(self) -> None:
        super().__init__()
        self.time_embedding = nn.Sequential(
            nn.Linear(1, 16), nn.SiLU(), nn.Linear(16, 16)
        )
        self.mlp = nn.Sequential(
            nn.Linear(2 * POINT_COUNT + 16 + 2, HIDDEN_SIZE),
            nn.SiLU(),
            nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
            nn.SiLU(),
            nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
            nn.SiLU(),
            nn.Linear(HIDDEN_SIZE, 2 * POINT_COUNT),
        )
        self.gain = nn.Linear(16, 1)

    def forward(self, x: Tensor, time: Tensor, goal: Tensor) -> Tensor:
        time_embedding = self.time_embedding(8 * time[:, None] - 4)
        flat_x = x.flatten(1)
        # The MLP is too narrow to reproduce the noise in x, so a skip connection adds it.
        residual = flat_x - self.mlp(torch.cat([flat_x, time_embedding, goal], 1))
        velocity: Tensor = self.gain(time_embedding).exp() * residual
        return velocity.reshape(-1, POINT_COUNT, 2)


def generate_trajectories(trajectory_count: int) -> tuple[Tensor, Tensor]:
    """Returns `trajectory_count` trajectories, and their goals on the unit circle."""
    angle = 2 * math.pi * torch.rand(trajectory_count)
    goal = torch.stack([angle.cos(), angle.sin()], 1)
    normal = torch.stack([-angle.sin(), angle.cos()], 1)
    curvature = torch.randn(trajectory_count).sign() * 0.6 + 0.2 * torch.randn(
        trajectory_count
    )
    progress = torch.linspace(1 / POINT_COUNT, 1, POINT_COUNT)[:, None]
    lateral_offset = (math.pi * progress).sin() * (curvature[:, None] * normal)[:, None]
    jitter = 0.05 * torch.randn(trajectory_count, POINT_COUNT, 2)
    return 1.5 * progress * goal[:, None] + lateral_offset + jitter, goal


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    policy = Policy()
    optimizer = torch.optim.Adam(policy.parameters(), fused=True)
    lr_scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 6e-3, total_steps=UPDATE_COUNT
    )
    for _ in range(UPDATE_COUNT):
        x0, goal = generate_trajectories(BATCH_SIZE)
        goal = goal * (torch.rand(BATCH_SIZE, 1) > GOAL_DROPOUT_RATE)
        time, z = torch.rand(BATCH_SIZE), torch.randn_like(x0)
        x = torch.lerp(x0, z, time[:, None, None])
        loss = nn.functional.mse_loss(policy(x, time, goal), z - x0)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        lr_scheduler.step()
    print(f"final loss {loss.item():.3f}")
    input_names = ["x", "time", "goal"]
    torch.onnx.export(
        policy.eval(),
        (x, time, goal),
        OUTPUT_FILE,
        input_names=input_names,
        output_names=["velocity"],
        dynamic_axes={name: {0: "batch"} for name in [*input_names, "velocity"]},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
