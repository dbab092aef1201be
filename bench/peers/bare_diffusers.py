"""Imports diffusers without the optional packages that slow its start-up or are incompatible."""

import sys

HIDDEN_MODULES = {
    "transformers",
    "peft",
    "jax",
    "flax",
    "onnxruntime",
} - sys.modules.keys()

# diffusers probes for these modules once, on import. None in sys.modules means "not installed".
sys.modules.update(dict.fromkeys(HIDDEN_MODULES))  # type: ignore[arg-type]
try:
    import diffusers
finally:
    for name in HIDDEN_MODULES:
        del sys.modules[name]

__all__ = ["diffusers"]
