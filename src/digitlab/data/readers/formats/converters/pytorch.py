"""Converts a PyTorch file of named tensors, or of (images, labels), to .npz."""

from typing import BinaryIO

import numpy as np
import torch


def convert(given: str, converted: BinaryIO) -> None:
    data = torch.load(given, weights_only=True)
    arrays = data if isinstance(data, dict) else dict(zip("xy", data, strict=False))
    np.savez(converted, **arrays)
