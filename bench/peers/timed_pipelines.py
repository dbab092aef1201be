"""The latent pipelines that are timed, as diffusers directories without weights."""

import json
from pathlib import Path
from typing import Any

Config = dict[str, Any]

TOKEN_COUNT = 77
SCHEDULER: Config = {
    "_class_name": "DDIMScheduler",
    "beta_schedule": "scaled_linear",
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "clip_sample": False,
    "steps_offset": 1,
}


def create_autoencoder_config(channels: list[int], force_upcast: bool) -> Config:
    return {
        "_class_name": "AutoencoderKL",
        "block_out_channels": channels,
        "down_block_types": ["DownEncoderBlock2D"] * len(channels),
        "up_block_types": ["UpDecoderBlock2D"] * len(channels),
        "layers_per_block": 2,
        "latent_channels": 4,
        "sample_size": 1024,
        "force_upcast": force_upcast,
    }


def create_text_encoder_config(
    class_name: str, width: int, layer_count: int, activation: str
) -> Config:
    return {
        "architectures": [class_name],
        "model_type": "clip_text_model",
        "hidden_size": width,
        "projection_dim": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": max(1, width // 64),
        "num_hidden_layers": layer_count,
        "hidden_act": activation,
        "max_position_embeddings": TOKEN_COUNT,
        "vocab_size": 49408,
        "eos_token_id": 2,
    }


def create_unet_config(channels: list[int], has_attention: list[bool]) -> Config:
    prefixes = ["CrossAttn" if flag else "" for flag in has_attention]
    return {
        "_class_name": "UNet2DConditionModel",
        "in_channels": 4,
        "out_channels": 4,
        "block_out_channels": channels,
        "down_block_types": [f"{prefix}DownBlock2D" for prefix in prefixes],
        "up_block_types": [f"{prefix}UpBlock2D" for prefix in reversed(prefixes)],
    }


DIT: Config = {
    "_class_name": "DiTTransformer2DModel",
    "num_attention_heads": 16,
    "attention_head_dim": 72,
    "num_layers": 28,
    "in_channels": 4,
    "out_channels": 8,
    "patch_size": 2,
    "sample_size": 32,
    "num_embeds_ada_norm": 1000,
}
CLIP_L = create_text_encoder_config("CLIPTextModel", 768, 12, "quick_gelu")
VAE_CHANNELS = [128, 256, 512, 512]

# Each pipeline's class, and the config of each of its networks.
PIPELINES: dict[str, tuple[str, dict[str, Config]]] = {
    "sd15": (
        "StableDiffusionPipeline",
        {
            "unet": create_unet_config(
                [320, 640, 1280, 1280], [True, True, True, False]
            )
            | {"sample_size": 64, "attention_head_dim": 8, "cross_attention_dim": 768},
            "vae": create_autoencoder_config(VAE_CHANNELS, False),
            "text_encoder": CLIP_L,
        },
    ),
    "sdxl": (
        "StableDiffusionXLPipeline",
        {
            "unet": create_unet_config([320, 640, 1280], [False, True, True])
            | {
                "sample_size": 128,
                "attention_head_dim": [5, 10, 20],
                "transformer_layers_per_block": [1, 2, 10],
                "cross_attention_dim": 2048,
                "use_linear_projection": True,
                "addition_embed_type": "text_time",
                "addition_time_embed_dim": 256,
                "projection_class_embeddings_input_dim": 2816,
            },
            "vae": create_autoencoder_config(VAE_CHANNELS, True),
            "text_encoder": CLIP_L,
            "text_encoder_2": create_text_encoder_config(
                "CLIPTextModelWithProjection", 1280, 32, "gelu"
            ),
        },
    ),
    "dit": (
        "DiTPipeline",
        {"transformer": DIT, "vae": create_autoencoder_config(VAE_CHANNELS, False)},
    ),
}


def create_tiny_networks(networks: dict[str, Config]) -> dict[str, Config]:
    """Returns `networks` at a size for dry runs, with the same kinds of inputs."""
    tiny_networks = {"vae": create_autoencoder_config([32], False)}
    encoder_names = [name for name in networks if name.startswith("text_encoder")]
    for name in encoder_names:
        class_name = networks[name]["architectures"][0]
        tiny_networks[name] = create_text_encoder_config(class_name, 16, 2, "gelu")
    if "transformer" in networks:
        sizes = {"num_attention_heads": 1, "num_layers": 1, "sample_size": 4}
        return tiny_networks | {"transformer": DIT | sizes}
    unet = networks["unet"] | create_unet_config([32], [False])
    unet |= {
        "sample_size": 4,
        "layers_per_block": 1,
        "attention_head_dim": 2,
        "transformer_layers_per_block": 1,
        "cross_attention_dim": 16 * len(encoder_names),
    }
    if "addition_embed_type" in unet:
        unet["projection_class_embeddings_input_dim"] = (
            16 + 6 * unet["addition_time_embed_dim"]
        )
    return tiny_networks | {"unet": unet}


def write_json(file: Path, content: object) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))


def write_tokenizer(directory: Path) -> None:
    """Writes a CLIP tokenizer whose vocabulary has the 256 bytes and one merge."""
    code_points = [*range(33, 127), *range(161, 173), *range(174, 324)]
    tokens = [chr(code) + suffix for suffix in ("", "</w>") for code in code_points]
    tokens += ["in", "<|startoftext|>", "<|endoftext|>"]
    write_json(directory / "vocab.json", {token: i for i, token in enumerate(tokens)})
    (directory / "merges.txt").write_text("#version: 0.2\ni n\n")
    write_json(
        directory / "tokenizer_config.json",
        {"tokenizer_class": "CLIPTokenizer", "model_max_length": TOKEN_COUNT},
    )


def write_pipeline(name: str, parent_directory: Path, is_tiny: bool = False) -> Path:
    """Writes the pipeline `name` of `PIPELINES` for `seeded:`, and returns its directory."""
    class_name, networks = PIPELINES[name]
    directory = parent_directory / (f"tiny-{name}" if is_tiny else name)
    index: Config = {
        "_class_name": class_name,
        "scheduler": ["diffusers", SCHEDULER["_class_name"]],
    }
    write_json(directory / "scheduler/scheduler_config.json", SCHEDULER)
    for component, config in (
        create_tiny_networks(networks) if is_tiny else networks
    ).items():
        write_json(directory / component / "config.json", config)
        if "architectures" in config:
            tokenizer = component.replace("text_encoder", "tokenizer")
            write_tokenizer(directory / tokenizer)
            index[component] = ["transformers", config["architectures"][0]]
            index[tokenizer] = ["transformers", "CLIPTokenizer"]
        else:
            index[component] = ["diffusers", config["_class_name"]]
    write_json(directory / "model_index.json", index)
    return directory
