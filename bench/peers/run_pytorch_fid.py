"""Runs pytorch-fid's command line, with the weights file given as the first argument."""

import sys
from typing import Any

import torch
from pytorch_fid import fid_score, inception
from scipy import linalg

SQRTM = linalg.sqrtm


def compute_sqrtm(matrix: Any, disp: bool = True) -> Any:
    """Accepts `disp`, which pytorch-fid passes and SciPy has removed."""
    return SQRTM(matrix) if disp else (SQRTM(matrix), 0)


if __name__ == "__main__":
    weights_file = sys.argv.pop(1)
    inception.load_state_dict_from_url = lambda *_, **__: torch.load(weights_file)
    linalg.sqrtm = compute_sqrtm
    fid_score.main()
