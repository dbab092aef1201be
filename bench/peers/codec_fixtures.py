"""Records diffusers' autoencoders and prompt encoders, for `CodecCases`.

codec_fixtures.py                            regenerates the committed fixtures
codec_fixtures.py --random 20 --out DIR      records 20 random configurations of each kind
codec_fixtures.py --full-size DIR --out DIR  records the architectures of an SDXL directory
codec_fixtures.py --clip NAME --out DIR      records a trained CLIP model from the hub

All but the last use seeded weights. Run the test with -Dadastep.codecFixtures=DIR.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

import diffusers
import seeded
import tiny_tokenizer
import torch
import transformers
from huggingface_hub import hf_hub_download
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection
from unet_configs import Config
from unet_fixtures import FIXTURE_DIRECTORY, SEED, encode_tensor

PROMPTS = [
    "",
    "A red cat!",
    "a cat on a red mat, and the red mat on the cat, on and on",
]
LONG_PROMPTS = [
    "An astronaut riding a horse, 4K photo!",
    "a very " * 45 + "long prompt",
]
VERSIONS = {
    module.__name__: module.__version__ for module in (diffusers, transformers, torch)
}
Component = tuple[Config, dict[str, str]]


def create_autoencoder_config(
    class_name: str, channels: list[int], attention: list[bool], **options: Any
) -> Config:
    prefixes = ["Attn" if has_attention else "" for has_attention in attention]
    return {
        "_class_name": class_name,
        "block_out_channels": channels,
        "down_block_types": [prefix + "DownEncoderBlock2D" for prefix in prefixes],
        "up_block_types": [prefix + "UpDecoderBlock2D" for prefix in prefixes],
        "norm_num_groups": 2,
    } | options


def record_autoencoder(config: Config, count: int, height: int, width: int) -> Config:
    """Decodes seeded latents of `height` by `width`, and encodes seeded images of that size."""
    model = getattr(diffusers, config["_class_name"]).from_config(config).eval()
    seeded.fill_weights(model, SEED)
    channels = config.get("vq_embed_dim") or model.config.latent_channels
    factor = 2 ** (len(model.config.block_out_channels) - 1)
    latents = generate_input("latents", count, channels, height, width)
    images = generate_input(
        "images", count, model.config.in_channels, factor * height, factor * width
    )
    scale = torch.tensor(config.get("latents_std") or [1]).reshape(-1, 1, 1)
    scale = scale / model.config.scaling_factor
    offsets = config.get("latents_mean") or [config.get("shift_factor") or 0]
    offset = torch.tensor(offsets).reshape(-1, 1, 1)
    output = model.encode(images)
    encoded = output.latents if "latents" in output else output.latent_dist.mean
    return {
        "autoencoder": {
            "config": config,
            "count": count,
            "latentShape": [channels, height, width],
            "decoded": encode_tensor(model.decode(latents * scale + offset).sample),
            "encoded": encode_tensor((encoded - offset) / scale),
        }
    }


def generate_input(name: str, *shape: int) -> torch.Tensor:
    """Returns uniform values of unit variance."""
    column_shape = torch.Size([torch.Size(shape).numel(), 1])
    return seeded.generate_weights(SEED, name, column_shape).reshape(shape)


def create_text_component(length: int, pad_token: str, **options: Any) -> Component:
    merges = tiny_tokenizer.learn_merges(PROMPTS[-1].split(), 12)
    vocabulary = tiny_tokenizer.build_vocabulary(merges, "abcdefghijklmnopqrstuvwxyz!,")
    files = tiny_tokenizer.format_files(
        vocabulary, merges, {"model_max_length": length, "pad_token": pad_token}
    )
    config = {
        "vocab_size": len(vocabulary),
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": length,
        "bos_token_id": 0,
        "eos_token_id": 2,
    }
    return config | options, files


def create_text_encoder(
    config: Config, has_projection: bool, weights: str | None
) -> Any:
    model_class = CLIPTextModelWithProjection if has_projection else CLIPTextModel
    if weights:
        directory = Path(weights).parent
        return model_class.from_pretrained(directory, config=CLIPTextConfig(**config))
    # This skips the random initialization, which is slow for a large model.
    with transformers.initialization.no_init_weights():
        model = model_class(CLIPTextConfig(**config)).float().eval()
    # Checkpoints have this prefix, and a new CLIPTextModel does not.
    prefix = "" if has_projection else "text_model."
    for name, tensor in model.state_dict().items():
        tensor.copy_(seeded.generate_weights(SEED, prefix + name, tensor.shape))
    return model


def record_text(
    components: list[Component],
    is_xl: bool,
    prompts: list[str],
    weights: str | None = None,
) -> Config:
    """Runs `encode_prompt` of SDXL's pipeline if `is_xl`, and otherwise of Stable Diffusion's."""
    modules: Config = dict.fromkeys(
        ["vae", "unet", "scheduler", "text_encoder", "tokenizer"]
    )
    suffixes = ["", "_2"][-len(components) :] if is_xl else [""]
    for suffix, (config, files) in zip(suffixes, components, strict=True):
        modules["text_encoder" + suffix] = create_text_encoder(
            config, bool(suffix), weights
        )
        modules["tokenizer" + suffix] = tiny_tokenizer.load_tokenizer(files)
    pipeline = (
        diffusers.StableDiffusionXLPipeline(**modules)
        if is_xl
        else diffusers.StableDiffusionPipeline(
            **modules,
            safety_checker=None,
            feature_extractor=None,
            requires_safety_checker=False,
        )
    )
    outputs = pipeline.encode_prompt(
        prompts,
        device="cpu",
        num_images_per_prompt=1,
        do_classifier_free_guidance=False,
    )
    tokenizers = [modules["tokenizer" + suffix] for suffix in suffixes]
    return {
        "text": {
            "components": [
                {"config": config, "tokenizerFiles": files, "weights": weights}
                for config, files in components
            ],
            "output": "PENULTIMATE_AND_POOLED" if is_xl else "LAST_HIDDEN_STATE",
            "prompts": [
                {
                    "text": prompt,
                    "hiddenStates": encode_tensor(outputs[0][index]),
                    "pooled": encode_tensor(outputs[2][index]) if is_xl else "",
                    "truncatedTokenCount": max(
                        tiny_tokenizer.count_truncated_tokens(tokenizer, prompt)
                        for tokenizer in tokenizers
                    ),
                }
                for index, prompt in enumerate(prompts)
            ],
        }
    }


def record_committed_fixtures() -> dict[str, Config]:
    first_encoder = create_text_component(12, "<|endoftext|>")
    end_token_id = first_encoder[0]["vocab_size"] - 1
    return {
        "kl": record_autoencoder(
            create_autoencoder_config("AutoencoderKL", [8, 8, 16], [False] * 3), 2, 2, 3
        ),
        "kl-shifted": record_autoencoder(
            create_autoencoder_config(
                "AutoencoderKL",
                [8],
                [False],
                in_channels=1,
                out_channels=1,
                layers_per_block=2,
                act_fn="gelu",
                scaling_factor=0.36,
                shift_factor=0.7,
                use_quant_conv=False,
                use_post_quant_conv=False,
                mid_block_add_attention=False,
            ),
            3,
            3,
            5,
        ),
        "kl-statistics": record_autoencoder(
            create_autoencoder_config(
                "AutoencoderKL",
                [8, 8],
                [False, False],
                latent_channels=2,
                latents_mean=[-1.5, 0.5],
                latents_std=[0.5, 3.0],
                scaling_factor=0.5,
                force_upcast=True,
            ),
            1,
            3,
            2,
        ),
        "vq": record_autoencoder(
            create_autoencoder_config(
                "VQModel", [8, 8], [True, False], vq_embed_dim=2, scaling_factor=1.5
            ),
            2,
            3,
            4,
        ),
        "clip": record_text([first_encoder], False, PROMPTS),
        "clip-xl": record_text(
            [
                first_encoder,
                create_text_component(
                    12, "!", hidden_size=24, hidden_act="gelu", projection_dim=10
                ),
            ],
            True,
            PROMPTS,
        ),
        "clip-refiner": record_text(
            [
                create_text_component(
                    9,
                    "!",
                    max_position_embeddings=11,
                    eos_token_id=end_token_id,
                    projection_dim=6,
                    layer_norm_eps=0.01,
                )
            ],
            True,
            PROMPTS[1:],
        ),
    }


def record_random_autoencoder(generator: random.Random) -> Config:
    block_count = generator.randint(1, 4)
    groups = generator.choice([1, 2, 3, 4])
    latent_channels = generator.randint(1, 5)
    class_name = generator.choice(["AutoencoderKL", "AutoencoderKL", "VQModel"])
    options: Config
    if class_name == "VQModel":
        options = {
            "vq_embed_dim": generator.choice([None, 1, 3, 8]),
            "num_vq_embeddings": generator.randint(2, 500),
        }
    else:
        statistics = {
            "latents_mean": [generator.uniform(-1, 1) for _ in range(latent_channels)],
            "latents_std": [generator.uniform(0.5, 2) for _ in range(latent_channels)],
        }
        normalizations: list[Config] = [{}, {"shift_factor": 0.3}, statistics]
        options = generator.choice(normalizations) | {
            key: generator.random() < 0.7
            for key in ("use_quant_conv", "use_post_quant_conv")
        }
    config = create_autoencoder_config(
        class_name,
        [groups * generator.randint(2, 10) for _ in range(block_count)],
        [generator.random() < 0.25 for _ in range(block_count)],
        norm_num_groups=groups,
        latent_channels=latent_channels,
        in_channels=generator.randint(1, 4),
        out_channels=generator.randint(1, 4),
        layers_per_block=generator.randint(1, 2),
        act_fn=generator.choice(["silu", "swish", "mish", "gelu", "relu"]),
        mid_block_add_attention=generator.random() < 0.7,
        scaling_factor=generator.uniform(0.1, 2),
        **options,
    )
    return record_autoencoder(
        config, 2, generator.randint(2, 4), generator.randint(2, 5)
    )


def record_random_text(generator: random.Random) -> Config:
    activations = [
        "quick_gelu",
        "gelu",
        "gelu_new",
        "gelu_pytorch_tanh",
        "relu",
        "silu",
        "swish",
    ]
    length = generator.choice([5, 16, 33, 77])
    is_xl = generator.random() < 0.6
    components = []
    for _ in range(generator.randint(1, 2) if is_xl else 1):
        head_count = generator.randint(1, 4)
        config, files = create_text_component(
            length,
            generator.choice(["!", "<|endoftext|>"]),
            hidden_size=head_count * generator.choice([4, 7, 8, 20, 64]),
            intermediate_size=generator.randint(5, 70),
            num_attention_heads=head_count,
            num_hidden_layers=generator.randint(1, 4),
            max_position_embeddings=length + generator.choice([0, 3]),
            hidden_act=generator.choice(activations),
            projection_dim=generator.randint(2, 40),
            layer_norm_eps=generator.choice([1e-5, 1e-2]),
        )
        config["eos_token_id"] = generator.choice([2, config["vocab_size"] - 1])
        components.append((config, files))
    return record_text(components, is_xl, PROMPTS)


def record_full_size(
    directory: Path, vocabulary_directory: Path | None
) -> dict[str, Config]:
    def read_config(name: str) -> Config:
        config: Config = json.loads((directory / name / "config.json").read_text())
        return config

    def read_component(suffix: str) -> Component:
        files = tiny_tokenizer.read_files(directory / f"tokenizer{suffix}")
        if vocabulary_directory:
            files = tiny_tokenizer.read_files(vocabulary_directory) | files
        return read_config(f"text_encoder{suffix}"), files

    return {
        "vae": record_autoencoder(read_config("vae"), 1, 8, 12),
        "clip-l": record_text([read_component("")], False, LONG_PROMPTS[:1]),
        "sdxl-text": record_text(
            [read_component(""), read_component("_2")], True, LONG_PROMPTS[:1]
        ),
    }


def record_trained_clip(name: str) -> dict[str, Config]:
    def read_file(file_name: str) -> str:
        return Path(hf_hub_download(name, file_name)).read_text()

    config = json.loads(read_file("config.json"))["text_config"]
    file_names = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
    component = config, {file_name: read_file(file_name) for file_name in file_names}
    weights = hf_hub_download(name, "model.safetensors")
    return {
        "trained-last": record_text([component], False, LONG_PROMPTS, weights),
        "trained-pooled": record_text([component], True, LONG_PROMPTS, weights),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--random", type=int, default=0)
    parser.add_argument("--full-size", type=Path)
    parser.add_argument(
        "--vocabulary", type=Path, help="a tokenizer, if --full-size lacks one"
    )
    parser.add_argument("--clip")
    parser.add_argument("--out", type=Path, default=FIXTURE_DIRECTORY.parent / "codecs")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    fixtures = {}
    for seed in range(arguments.random):
        fixtures[f"autoencoder-{seed}"] = record_random_autoencoder(random.Random(seed))
        fixtures[f"text-{seed}"] = record_random_text(random.Random(seed))
    if arguments.full_size:
        fixtures |= record_full_size(arguments.full_size, arguments.vocabulary)
    if arguments.clip:
        fixtures |= record_trained_clip(arguments.clip)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, fixture in (fixtures or record_committed_fixtures()).items():
        content = json.dumps({"versions": VERSIONS, "seed": SEED} | fixture)
        (arguments.out / f"{name}.json").write_text(content + "\n")


if __name__ == "__main__":
    main()
