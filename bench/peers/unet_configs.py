"""The U-Net and scheduler configs on which Adastep is compared with diffusers."""

import random
from typing import Any

Config = dict[str, Any]


def create_block_config(*kinds: str) -> Config:
    """Returns the down block types and the mirrored up block types. A kind is "", "Attn" or "Resnet"."""

    def format_block_name(kind: str, direction: str) -> str:
        return f"{kind}{direction}{'sample' if kind == 'Resnet' else ''}Block2D"

    return {
        "down_block_types": [format_block_name(kind, "Down") for kind in kinds],
        "up_block_types": [format_block_name(kind, "Up") for kind in reversed(kinds)],
    }


# Settings shared by the checkpoints converted from the DDPM paper's code.
DDPM_CONFIG: Config = {
    "attention_head_dim": None,
    "downsample_padding": 0,
    "flip_sin_to_cos": False,
    "freq_shift": 1,
    "norm_eps": 1e-6,
}

SEEDED_CONFIGS: dict[str, tuple[Config, Config]] = {
    "original": (
        DDPM_CONFIG
        | create_block_config("", "Attn", "")
        | {"sample_size": 8, "block_out_channels": [8, 16, 16], "norm_num_groups": 8},
        {"variance_type": "fixed_large"},
    ),
    "improved": (
        create_block_config("Resnet", "Attn", "Attn")
        | {
            "sample_size": 8,
            "out_channels": 6,
            "block_out_channels": [8, 16, 24],
            "layers_per_block": 1,
            "norm_num_groups": 4,
            "resnet_time_scale_shift": "scale_shift",
            "downsample_type": "resnet",
            "upsample_type": "resnet",
            "num_class_embeds": 5,
        },
        {"beta_schedule": "squaredcos_cap_v2", "variance_type": "learned_range"},
    ),
    "odd-sizes": (
        create_block_config("", "Attn")
        | {
            "sample_size": 14,
            "in_channels": 1,
            "out_channels": 1,
            "block_out_channels": [7, 21],
            "layers_per_block": 1,
            "norm_num_groups": 1,
            "attn_norm_num_groups": 3,
            "center_input_sample": True,
            "mid_block_scale_factor": 2**0.5,
            "act_fn": "gelu",
        },
        {
            "beta_schedule": "scaled_linear",
            "prediction_type": "v_prediction",
            "rescale_betas_zero_snr": True,
            "clip_sample": False,
        },
    ),
    "learned-time": (
        create_block_config("Attn", "")
        | {
            "sample_size": [4, 10],
            "block_out_channels": [8, 12],
            "layers_per_block": 1,
            "norm_num_groups": 4,
            "add_attention": False,
            "act_fn": "mish",
            "time_embedding_type": "learned",
            "time_embedding_dim": 10,
            "num_train_timesteps": 20,
            "class_embed_type": "timestep",
            "num_class_embeds": 2,
        },
        {
            "num_train_timesteps": 20,
            "trained_betas": [(i + 1) / 64 for i in range(20)],
            "prediction_type": "sample",
            "clip_sample_range": 0.5,
        },
    ),
    "cifar10": (
        DDPM_CONFIG
        | create_block_config("", "Attn", "", "")
        | {"sample_size": 32, "block_out_channels": [128, 256, 256, 256]},
        {"variance_type": "fixed_large"},
    ),
    # All of ddpm-celebahq-256's weights and its heads of width 512, on a smaller image.
    "celebahq-at-32": (
        DDPM_CONFIG
        | create_block_config("", "", "", "", "Attn", "")
        | {"sample_size": 32, "block_out_channels": [128, 128, 256, 256, 512, 512]},
        {},
    ),
}


def generate_random_configs(seed: int) -> tuple[Config, Config]:
    """Returns network and scheduler configs with a random value for every supported option."""
    rng = random.Random(seed)
    choose_value = rng.choice
    depth = rng.randint(1, 4)
    group_count = choose_value([1, 2, 4, 8])
    block_channel_counts = [
        group_count * rng.randint(max(1, 8 // group_count), 40 // group_count)
        for _ in range(depth)
    ]
    image_dimensions = [
        2 ** (depth - 1) * rng.randint(2, max(2, 12 >> (depth - 1))) for _ in range(2)
    ]
    input_channels = rng.randint(1, 4)
    variance_type = choose_value(
        ["fixed_small", "fixed_small_log", "fixed_large", "learned_range"]
    )
    prediction_type = choose_value(["epsilon", "sample", "v_prediction"])
    timestep_count = choose_value([200, 1000, 2000])
    class_count = choose_value([None, None, 3, 10])

    def choose_block_types(key: str) -> list[str]:
        names: list[str] = create_block_config(
            *rng.choices(["", "Attn", "Resnet"], k=depth)
        )[key]
        return names

    network_config = {
        "sample_size": choose_value([image_dimensions, image_dimensions[0]]),
        "in_channels": input_channels,
        "out_channels": 2 * input_channels
        if variance_type == "learned_range"
        else input_channels,
        "center_input_sample": choose_value([False, True]),
        "down_block_types": choose_block_types("down_block_types"),
        "up_block_types": choose_block_types("up_block_types"),
        "mid_block_type": choose_value(["UNetMidBlock2D"] * 3 + [None]),
        "block_out_channels": block_channel_counts,
        "layers_per_block": rng.randint(1, 3),
        "mid_block_scale_factor": choose_value([1, 1, 0.8, 2**0.5]),
        "downsample_padding": choose_value([0, 1]),
        "downsample_type": choose_value(["conv", "resnet"]),
        "upsample_type": choose_value(["conv", "resnet"]),
        "dropout": choose_value([0.0, 0.1]),
        "act_fn": choose_value(["silu", "swish", "mish", "gelu", "relu"]),
        "attention_head_dim": choose_value([None, 3, 4, 8]),
        "norm_num_groups": group_count,
        "attn_norm_num_groups": choose_value([None, 1, group_count]),
        "norm_eps": choose_value([1e-6, 1e-5, 1e-2]),
        "resnet_time_scale_shift": choose_value(["default", "scale_shift"]),
        "add_attention": choose_value([True, True, False]),
        "time_embedding_type": choose_value(["positional", "positional", "learned"]),
        "time_embedding_dim": choose_value([None, 17]),
        "num_train_timesteps": timestep_count,
        "freq_shift": choose_value([0, 1]),
        "flip_sin_to_cos": choose_value([False, True]),
        "num_class_embeds": class_count,
        "class_embed_type": choose_value([None, None, "timestep"])
        if class_count
        else None,
    }
    scheduler_config = {
        "num_train_timesteps": timestep_count,
        "beta_schedule": choose_value(
            ["linear", "scaled_linear", "squaredcos_cap_v2", "sigmoid"]
        ),
        "beta_start": choose_value([1e-4, 0.00085]),
        "beta_end": choose_value([0.012, 0.02]),
        "rescale_betas_zero_snr": prediction_type != "epsilon"
        and choose_value([False, True]),
        "prediction_type": prediction_type,
        "variance_type": variance_type,
        "clip_sample": choose_value([False, True]),
        "clip_sample_range": choose_value([1.0, 2.0]),
    }
    return network_config, scheduler_config
