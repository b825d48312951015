"""Agents turn a batch of observations into actions. `TargetNet` holds a target network."""

from ptan2.agent._base import (
    CPU_DEVICE,
    AgentStates,
    BaseAgent,
    Preprocessor,
    States,
    default_states_preprocessor,
    float32_preprocessor,
)
from ptan2.agent._policies import (
    CorrelatedAgent,
    DeterministicAgent,
    DistributionAgent,
    GreedyAgent,
    mode_of,
)
from ptan2.agent._recurrent import RecurrentAgent
from ptan2.agent._selecting import ActorCriticAgent, DQNAgent, NNAgent, PolicyAgent
from ptan2.agent._target import TargetNet
from ptan2.agent._warmup import RandomAgent, RandomSearch, RandomWarmup

__all__ = [
    "CPU_DEVICE",
    "ActorCriticAgent",
    "AgentStates",
    "BaseAgent",
    "CorrelatedAgent",
    "DQNAgent",
    "DeterministicAgent",
    "DistributionAgent",
    "GreedyAgent",
    "NNAgent",
    "PolicyAgent",
    "Preprocessor",
    "RandomAgent",
    "RandomSearch",
    "RandomWarmup",
    "RecurrentAgent",
    "States",
    "TargetNet",
    "default_states_preprocessor",
    "float32_preprocessor",
]
