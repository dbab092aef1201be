"""The `UNet2DConditionModel` and DiT configs that `denoiser_fixtures.py` records."""

import random
from typing import Any

Config = dict[str, Any]

_UNET: Config = {
    "_class_name": "UNet2DConditionModel",
    "sample_size": [4, 6],
    "block_out_channels": [8, 16],
    "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
    "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
    "layers_per_block": 1,
    "norm_num_groups": 4,
    "attention_head_dim": 2,
    "cross_attention_dim": 12,
}

TINY_CONFIGS: dict[str, Config] = {
    "sd1": _UNET,
    # Neither side is a multiple of the downsampling factor.
    "sd2-inpainting": _UNET
    | {
        "sample_size": [5, 3],
        "in_channels": 9,
        "use_linear_projection": True,
        "attention_head_dim": [1, 2],
        "upcast_attention": True,
    },
    "sdxl": _UNET
    | {
        "sample_size": 4,
        "down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D"],
        "up_block_types": ["CrossAttnUpBlock2D", "UpBlock2D"],
        "use_linear_projection": True,
        "transformer_layers_per_block": [1, 2],
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 4,
        "projection_class_embeddings_input_dim": 34,
    },
    "dit": {
        "_class_name": "DiTTransformer2DModel",
        "sample_size": 6,
        "out_channels": 8,
        "num_attention_heads": 2,
        "attention_head_dim": 8,
        "num_layers": 2,
        "num_embeds_ada_norm": 10,
    },
}


def generate_dit_config(rng: random.Random) -> tuple[Config, list[int]]:
    """Returns a config, and the height and width at which to run it."""
    patch_size = rng.choice([1, 2, 3, 4])
    channels = rng.randint(1, 4)
    grid_size = rng.randint(1, 4)
    config = {
        "_class_name": "DiTTransformer2DModel",
        "sample_size": patch_size * grid_size,
        "patch_size": patch_size,
        "in_channels": channels,
        "out_channels": rng.choice([None, channels, 2 * channels]),
        "num_attention_heads": rng.randint(1, 3),
        "attention_head_dim": rng.choice([4, 8, 12, 72]),
        "num_layers": rng.randint(1, 4),
        "num_embeds_ada_norm": rng.randint(2, 20),
        "attention_bias": rng.random() < 0.5,
        "activation_fn": rng.choice(
            [
                "gelu-approximate",
                "gelu",
                "geglu",
                "geglu-approximate",
                "swiglu",
                "linear-silu",
            ]
        ),
        "norm_elementwise_affine": rng.random() < 0.5,
        "norm_eps": rng.choice([1e-6, 1e-5, 1e-2]),
    }
    return config, [patch_size * rng.choice([grid_size, 5])] * 2


def generate_unet_config(rng: random.Random) -> tuple[Config, list[int]]:
    """Returns a config, and the height and width at which to run it."""
    block_count = rng.randint(1, 3)
    activations = ["silu", "mish", "gelu", "relu"]

    def choose_per_block(values: list[Any]) -> Any:
        if rng.random() < 0.5:
            return rng.choice(values)
        return rng.choices(values, k=block_count)

    def choose_block_types(suffix: str) -> list[str]:
        types = [suffix, f"CrossAttn{suffix}"]
        return rng.choices(types, weights=[1, 3], k=block_count)

    channels = rng.randint(1, 4)
    input_channels = channels + rng.choice([0, 0, channels + 1])
    config: Config = {
        "_class_name": "UNet2DConditionModel",
        "sample_size": 8,
        "in_channels": input_channels,
        "out_channels": channels,
        "center_input_sample": rng.random() < 0.3,
        "flip_sin_to_cos": rng.random() < 0.5,
        "freq_shift": rng.randint(0, 1),
        "block_out_channels": rng.choices([12, 24, 36, 48], k=block_count),
        "down_block_types": choose_block_types("DownBlock2D"),
        "up_block_types": choose_block_types("UpBlock2D"),
        "mid_block_type": rng.choices(
            ["UNetMidBlock2DCrossAttn", "UNetMidBlock2D", None], weights=[4, 1, 1]
        )[0],
        "only_cross_attention": choose_per_block([False, False, True]),
        "layers_per_block": choose_per_block([1, 2]),
        "downsample_padding": rng.randint(0, 1),
        "mid_block_scale_factor": rng.choice([1, 1.5]),
        "act_fn": rng.choice(activations),
        "norm_num_groups": rng.choice([1, 2, 3]),
        "norm_eps": rng.choice([1e-5, 1e-2]),
        "cross_attention_dim": rng.choice([7, 12, 24]),
        "transformer_layers_per_block": choose_per_block([1, 2]),
        "encoder_hid_dim": rng.choice([None, None, 10]),
        "attention_head_dim": choose_per_block([1, 2, 3, 4]),
        "use_linear_projection": rng.random() < 0.5,
        "upcast_attention": rng.random() < 0.5,
        "resnet_time_scale_shift": rng.choice(["default", "scale_shift"]),
        "resnet_skip_time_act": rng.random() < 0.5,
        "resnet_out_scale_factor": rng.choice([1, 2]),
        "cross_attention_norm": rng.choice([None, "layer_norm"]),
        "mid_block_only_cross_attention": rng.choice([None, True]),
        "time_embedding_dim": rng.choice([None, 20]),
        "time_embedding_act_fn": rng.choice([None, *activations]),
        "timestep_post_act": rng.choice([None, *activations]),
        "conv_in_kernel": rng.choice([1, 3, 3, 5]),
        "conv_out_kernel": rng.choice([1, 3, 3, 5]),
    }
    if rng.random() < 0.3:
        config["num_class_embeds"] = rng.randint(2, 9)
        config["class_embed_type"] = rng.choice([None, "timestep"])
    if rng.random() < 0.4:
        width = rng.randint(4, 9)
        config["addition_embed_type"] = "text_time"
        config["addition_time_embed_dim"] = width
        config["projection_class_embeddings_input_dim"] = 6 * width + rng.randint(1, 9)
    if rng.random() < 0.3:
        config["layers_per_block"] = 2
        for key, layer_count in (
            ("transformer_layers_per_block", 2),
            ("reverse_transformer_layers_per_block", 3),
        ):
            config[key] = [
                rng.choices([1, 2], k=layer_count) for _ in range(block_count)
            ]
    return config, [rng.randint(8, 13), rng.randint(8, 13)]
