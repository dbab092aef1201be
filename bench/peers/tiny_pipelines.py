"""Seeded text-to-image pipelines of a few thousand weights, for `own_model.py`."""

import string
from typing import Any

import diffusers
import torch
import transformers

HIDDEN_SIZE = 8
TOKEN_COUNT = 12
IMAGE_SIZE = {"height": 8, "width": 8}
OPTIONS: dict[str, dict[str, Any]] = {
    "sd": {**IMAGE_SIZE, "negative_prompt": "blur"},
    "sdxl": {**IMAGE_SIZE, "guidance_rescale": 0.5},
    "sd3": IMAGE_SIZE,
    "flux": {**IMAGE_SIZE, "max_sequence_length": TOKEN_COUNT},
    "flux2-klein": {
        **IMAGE_SIZE,
        "max_sequence_length": TOKEN_COUNT,
        "text_encoder_out_layers": (1,),
    },
}


def create_tokenizer() -> Any:
    letter_tokens = [
        letter + suffix for letter in string.ascii_lowercase for suffix in ("", "</w>")
    ]
    tokens = ["<|startoftext|>", *letter_tokens, "<|endoftext|>"]
    return transformers.CLIPTokenizer(
        vocab={token: i for i, token in enumerate(tokens)},
        merges=[],
        model_max_length=TOKEN_COUNT,
    )


def create_clip_encoder(
    encoder_class: Any = transformers.CLIPTextModelWithProjection,
) -> Any:
    config = transformers.CLIPTextConfig(
        vocab_size=54,
        hidden_size=HIDDEN_SIZE,
        intermediate_size=HIDDEN_SIZE,
        projection_dim=HIDDEN_SIZE,
        num_hidden_layers=2,
        num_attention_heads=1,
        bos_token_id=0,
        eos_token_id=53,
    )
    return encoder_class(config).eval()


def create_unet(**options: Any) -> Any:
    return diffusers.UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(8,),
        layers_per_block=1,
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
        attention_head_dim=2,
        norm_num_groups=2,
        **options,
    )


def create_flux2_klein() -> Any:
    chat_tokenizer = create_tokenizer()
    chat_tokenizer.chat_template = "{{ messages[0].content }}"
    language_model_config = transformers.Qwen3Config(
        vocab_size=54,
        hidden_size=HIDDEN_SIZE,
        intermediate_size=HIDDEN_SIZE,
        num_hidden_layers=1,
        num_attention_heads=1,
        num_key_value_heads=1,
    )
    return diffusers.Flux2KleinPipeline(
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True),
        vae=diffusers.AutoencoderKLFlux2(
            down_block_types=("DownEncoderBlock2D",),
            up_block_types=("UpDecoderBlock2D",),
            block_out_channels=(4,),
            latent_channels=1,
            norm_num_groups=2,
        ),
        text_encoder=transformers.Qwen3ForCausalLM(language_model_config).eval(),
        tokenizer=chat_tokenizer,
        transformer=diffusers.Flux2Transformer2DModel(
            in_channels=4,
            num_layers=1,
            num_single_layers=1,
            attention_head_dim=8,
            num_attention_heads=2,
            joint_attention_dim=HIDDEN_SIZE,
            axes_dims_rope=(2, 2, 2, 2),
            guidance_embeds=False,
        ),
    )


def create_pipeline(model_name: str) -> Any:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    if model_name == "flux2-klein":
        return create_flux2_klein()
    components = {
        "vae": diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=2),
        "tokenizer": create_tokenizer(),
    }
    beta_options = {
        "beta_schedule": "scaled_linear",
        "beta_start": 0.00085,
        "beta_end": 0.012,
    }
    if model_name == "sd":
        return diffusers.StableDiffusionPipeline(
            **components,
            text_encoder=create_clip_encoder(transformers.CLIPTextModel),
            unet=create_unet(cross_attention_dim=HIDDEN_SIZE),
            scheduler=diffusers.PNDMScheduler(
                **beta_options, steps_offset=1, skip_prk_steps=True
            ),
            safety_checker=None,
            feature_extractor=None,
            requires_safety_checker=False,
        )
    components["tokenizer_2"] = create_tokenizer()
    if model_name == "sdxl":
        return diffusers.StableDiffusionXLPipeline(
            **components,
            text_encoder=create_clip_encoder(transformers.CLIPTextModel),
            text_encoder_2=create_clip_encoder(),
            unet=create_unet(
                cross_attention_dim=2 * HIDDEN_SIZE,
                addition_embed_type="text_time",
                addition_time_embed_dim=2,
                projection_class_embeddings_input_dim=12 + HIDDEN_SIZE,
            ),
            scheduler=diffusers.EulerDiscreteScheduler(
                **beta_options,
                prediction_type="v_prediction",
                rescale_betas_zero_snr=True,
            ),
        )
    attention_options = {
        "num_layers": 1,
        "attention_head_dim": 8,
        "num_attention_heads": 2,
    }
    if model_name == "sd3":
        return diffusers.StableDiffusion3Pipeline(
            **components,
            text_encoder=create_clip_encoder(),
            text_encoder_2=create_clip_encoder(),
            text_encoder_3=None,
            tokenizer_3=None,
            transformer=diffusers.SD3Transformer2DModel(
                **attention_options,
                sample_size=8,
                in_channels=4,
                out_channels=4,
                joint_attention_dim=2 * HIDDEN_SIZE,
                caption_projection_dim=16,
                pooled_projection_dim=2 * HIDDEN_SIZE,
            ),
            scheduler=diffusers.FlowMatchEulerDiscreteScheduler(shift=3),
        )
    t5_config = transformers.T5Config(
        vocab_size=54, d_model=HIDDEN_SIZE, d_kv=4, d_ff=8, num_layers=1, num_heads=2
    )
    return diffusers.FluxPipeline(
        **components,
        text_encoder=create_clip_encoder(transformers.CLIPTextModel),
        text_encoder_2=transformers.T5EncoderModel(t5_config).eval(),
        transformer=diffusers.FluxTransformer2DModel(
            **attention_options,
            num_single_layers=1,
            in_channels=16,
            joint_attention_dim=HIDDEN_SIZE,
            pooled_projection_dim=HIDDEN_SIZE,
            guidance_embeds=True,
            axes_dims_rope=(2, 2, 4),
        ),
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True),
    )
