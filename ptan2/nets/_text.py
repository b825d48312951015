"""Short texts in an observation, such as an instruction, as a vector."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from ptan2._util import _sizes
from ptan2.nets._layer import Layer

# Texts are padded to a multiple of this, so that a compiled update meets few shapes.
_WIDTH_STEP = 64


class TextEncoder(Layer):
    """Marks which runs of three bytes a text has, by hashing each into one of `features` places.

    It has no weights and no vocabulary. It tells "the red ball" from "the blue key", but knows
    nothing of word order beyond neighbours. `features` should be a prime.
    """

    place_values: Tensor

    def __init__(self, features: int = 509) -> None:
        super().__init__()
        self.out_features = _sizes.limited("features", features, _sizes.LAYER_WIDTH)
        self.register_buffer("place_values", torch.tensor([256**2, 256, 1]), persistent=False)

    @staticmethod
    def to_bytes(texts: ArrayLike) -> np.ndarray:
        """Strings of any shape as UTF-8, in a uint8 array of [*shape, width] padded with zeros."""
        encoded = np.char.encode(np.array(texts, str), "utf-8")
        width = (encoded.itemsize // _WIDTH_STEP + 1) * _WIDTH_STEP
        return encoded.astype(f"S{width}").view(np.uint8).reshape(*encoded.shape, width)

    def forward(self, texts: list[str] | Tensor) -> Tensor:
        """From B strings, or from what `to_bytes` makes of them, to [B, features]."""
        if not isinstance(texts, Tensor):
            texts = torch.from_numpy(self.to_bytes(texts)).to(self.place_values.device)
        codes = F.pad(texts.long(), (2, 0))
        runs = torch.stack([codes[:, :-2], codes[:, 1:-1], codes[:, 2:]], dim=2)
        places = (runs * self.place_values).sum(dim=2) % self.out_features
        places = places.masked_fill(texts == 0, self.out_features)  # Padding marks a spare place.
        marks = torch.zeros(places.shape[0], self.out_features + 1, device=places.device)
        return marks.scatter(1, places, 1.0)[:, :-1]
