"""Layers to build nets from: an encoder for the observations, and then a head."""

from ptan2.nets._actor_critic import ActorCritic
from ptan2.nets._blueprint import blueprint_of, from_blueprint
from ptan2.nets._by_dtype import with_old_inputs
from ptan2.nets._choose import deterministic_policy_for, encoder_for, policy_for
from ptan2.nets._compound import (
    JointDistribution,
    JointPolicy,
    MultiCategorical,
    MultiDiscretePolicy,
)
from ptan2.nets._encoders import MLP, ConvEncoder, dense_layers
from ptan2.nets._heads import Categorical, Dueling
from ptan2.nets._impala import ImpalaEncoder
from ptan2.nets._layer import Layer
from ptan2.nets._noisy import NoisyLinear, hold_noise, set_noise
from ptan2.nets._normalize import Normalizer, RewardNormalizer, track_inputs
from ptan2.nets._patches import PatchEncoder
from ptan2.nets._policies import (
    ClippedGaussianPolicy,
    ContinuousPolicy,
    DeterministicPolicy,
    DiscretePolicy,
    GaussianPolicy,
    SquashedPolicy,
)
from ptan2.nets._precision import Wide, multiply_in
from ptan2.nets._quantiles import ImplicitQuantiles, Quantiles
from ptan2.nets._recurrent import Recurrent
from ptan2.nets._recurrent_actor_critic import RecurrentActorCritic
from ptan2.nets._saving import load_weights, plain_copy
from ptan2.nets._teams import ByTeam
from ptan2.nets._text import TextEncoder

__all__ = [
    "MLP",
    "ActorCritic",
    "ByTeam",
    "Categorical",
    "ClippedGaussianPolicy",
    "ConvEncoder",
    "DeterministicPolicy",
    "DiscretePolicy",
    "Dueling",
    "GaussianPolicy",
    "ImpalaEncoder",
    "ImplicitQuantiles",
    "JointPolicy",
    "Layer",
    "MultiDiscretePolicy",
    "NoisyLinear",
    "Normalizer",
    "PatchEncoder",
    "Quantiles",
    "Recurrent",
    "RecurrentActorCritic",
    "RewardNormalizer",
    "SquashedPolicy",
    "TextEncoder",
    "Wide",
    "dense_layers",
    "deterministic_policy_for",
    "encoder_for",
    "hold_noise",
    "multiply_in",
    "policy_for",
    "set_noise",
    "track_inputs",
    "with_old_inputs",
]
