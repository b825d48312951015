"""Choosing a device and a precision, and moving arrays there."""

import warnings
from typing import Any, overload

import numpy as np
import torch

from ptan2._util import _nest
from ptan2.errors import InputError

__all__ = ["Device", "fast_dtype", "pick_device", "to_numpy", "to_tensors"]

Device = torch.device | str

_CPU = torch.device("cpu")
_UNUSABLE_GPU = "There is a GPU that torch cannot start. Its driver may be too old for this torch."


def pick_device(device: Device = "auto") -> torch.device:
    """The named device, checked to exist. "auto" is CUDA, else Apple's MPS, else the CPU."""
    if device == "auto":
        device = next((kind for kind in ("cuda", "mps") if _usable_count(kind)), "cpu")
        if device == "cpu" and torch.cuda.device_count():
            warnings.warn(f"Using the CPU. {_UNUSABLE_GPU}", stacklevel=2)
    try:
        chosen = torch.device(device)
    except RuntimeError:
        raise InputError(f"Unknown device {device!r}: use auto, cpu, cuda[:N] or mps.") from None
    if chosen.type != "cpu" and (chosen.index or 0) >= _usable_count(chosen.type):
        unusable = chosen.type == "cuda" and torch.cuda.device_count() > _usable_count("cuda")
        raise InputError(
            f"The device {str(device)!r} is not available on this machine."
            + (f" {_UNUSABLE_GPU}" if unusable else "")
        )
    return _CPU if chosen.type == "cpu" else chosen


def _usable_count(kind: str) -> int:
    if kind == "cuda":
        return torch.cuda.device_count() if torch.cuda.is_available() else 0
    return int(kind == "mps" and torch.backends.mps.is_available())


def fast_dtype(device: Device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively. Emulated, it is slower than float32."""
    kind = torch.device(device).type
    if kind == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        # These are private in torch, so treat their absence as a "no".
        has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
        onednn_uses_them = getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", bool)()
        native = kind == "cpu" and has_instructions and onednn_uses_them
    return torch.bfloat16 if native else torch.float32


@overload
def to_tensors(nest: np.ndarray | torch.Tensor, device: Device = "cpu") -> torch.Tensor: ...
@overload
def to_tensors(nest: object, device: Device = "cpu") -> Any: ...
def to_tensors(nest: object, device: Device = "cpu") -> Any:
    """Arrays, or dicts and tuples of them, as tensors on `device`. Other leaves pass through.

    float64 becomes float32, which nets expect and which is all that MPS has. Other dtypes are
    kept, so pixels travel as bytes. A copy to CUDA is pinned and does not make the host wait.
    """
    if isinstance(nest, np.ndarray):
        tensor = torch.from_numpy(nest.astype(np.float32) if nest.dtype.char == "d" else nest)
        if device is _CPU or device == "cpu":  # The usual case, and quicker than asking torch.
            return tensor
    elif isinstance(nest, torch.Tensor):
        tensor = nest.float() if nest.dtype is torch.float64 else nest
    elif isinstance(nest, dict | tuple):
        return _nest.map_leaves(lambda leaf: to_tensors(leaf, device), nest)
    else:
        return nest
    if tensor.is_cpu:
        if device is _CPU:
            return tensor
        if torch.device(device).type == "cuda":
            return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    """A tensor from any device as an array, which shares its memory where it can."""
    if tensor.dtype is torch.bfloat16:  # NumPy has no such dtype.
        tensor = tensor.float()
    # Forcing costs four more calls into torch, even where there is nothing to force.
    return tensor.numpy(force=tensor.requires_grad or not tensor.is_cpu)
