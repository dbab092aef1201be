"""ONNX Runtime and OpenVINO in float32, on one ONNX export of a PyTorch module."""

import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch

# OpenVINO sends no usage data if this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

Call = Callable[[], object]
Inputs = tuple[torch.Tensor, ...]
MODEL_FILE_NAME = "model.onnx"


def trace_fused_attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, **options: Any
) -> torch.Tensor:
    """Replaces attention by the ONNX operator for which both runtimes have a fused kernel."""
    if any(options.values()):
        raise ValueError(f"attention must have default options; got {options}")
    batch_size, head_count, query_count, head_width = query.shape
    output = torch.onnx.ops.symbolic(
        "com.microsoft::MultiHeadAttention",
        [operand.transpose(1, 2).flatten(2) for operand in (query, key, value)],
        {"num_heads": head_count},
        dtype=query.dtype,
        shape=(batch_size, query_count, head_count * head_width),
        version=1,
    )
    return output.unflatten(2, (head_count, head_width)).transpose(1, 2)


def export_module(
    create_module: Callable[[], torch.nn.Module], inputs: Inputs, directory: Path
) -> Path:
    """Exports the module to `directory` unless that exists, and returns the model file."""
    if not directory.exists():
        partial_directory = directory.with_name(f"{directory.name}.partial")
        shutil.rmtree(partial_directory, ignore_errors=True)
        partial_directory.mkdir(parents=True)
        with mock.patch(
            "torch.nn.functional.scaled_dot_product_attention", trace_fused_attention
        ):
            torch.onnx.export(
                create_module(),
                inputs,
                partial_directory / MODEL_FILE_NAME,
                verbose=False,
            )
        partial_directory.rename(directory)
    return directory / MODEL_FILE_NAME


def create_onnxruntime_call(model_file: Path, inputs: Inputs) -> Call:
    import onnxruntime  # A GPU host may lack it.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(
        model_file, options, ["CPUExecutionProvider"]
    )
    input_feed = {
        model_input.name: value.numpy()
        for model_input, value in zip(session.get_inputs(), inputs, strict=True)
    }
    return lambda: session.run(None, input_feed)[0]


def create_openvino_call(model_file: Path, inputs: Inputs) -> Call:
    import openvino  # A GPU host may lack it.

    # Without the precision hint, OpenVINO computes in bfloat16 where the processor has it.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_HYPER_THREADING": True,
    }
    request = (
        openvino.Core()
        .compile_model(model_file, "CPU", settings)
        .create_infer_request()
    )
    arrays = [value.numpy() for value in inputs]
    return lambda: request.infer(arrays, share_inputs=True, share_outputs=True)[0]


def create_onnx_baselines(
    model_file: Path, inputs: Inputs
) -> Iterator[tuple[str, Call]]:
    yield "ONNX Runtime", create_onnxruntime_call(model_file, inputs)
    yield "OpenVINO", create_openvino_call(model_file, inputs)
