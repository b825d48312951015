"""Layers to build Q-nets from: an encoder for the observations, and then a head."""

from ptan2.nets._choose import encoder_for
from ptan2.nets._encoders import MLP, ConvEncoder
from ptan2.nets._heads import Categorical, Dueling
from ptan2.nets._noisy import NoisyLinear, set_noise
from ptan2.nets._patches import PatchEncoder

__all__ = [
    "MLP",
    "Categorical",
    "ConvEncoder",
    "Dueling",
    "NoisyLinear",
    "PatchEncoder",
    "encoder_for",
    "set_noise",
]
