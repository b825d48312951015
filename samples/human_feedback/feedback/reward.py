"""A reward for each step, learned from which clips were preferred."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from feedback.store import FORMAT_VERSION, read_versioned
from ptan2 import checkpoint, envs, nets

__all__ = ["RewardModel"]


class RewardModel(nn.Module):
    """A step's state and action → its reward.

    Attributes:
        scripted: All of its labels were the scripted labeller's.
        agreement: The share of held-out pairs that it ranks as their labels do, if there are any.
        labels: Those that it was fitted to, each as a list, if its file has them.
    """

    def __init__(self, env_id: str, scripted: bool) -> None:
        super().__init__()
        self.scripted = scripted
        self.agreement: float | None = None
        self.labels: list[list[Any]] | None = None
        with envs.make(env_id) as env:
            self.states = nets.encoder_for(env.observation_space, hidden=())
            self.actions = nets.encoder_for(env.action_space, hidden=())
        features = self.states.out_features + self.actions.out_features
        self.inputs, self.outputs = nets.Normalizer(features), nets.Normalizer(1)
        self.layers = nets.MLP(features, (64,), 1, tanh=True)

    def features(self, states: Tensor, actions: Tensor) -> Tensor:
        return torch.cat([self.states(states), self.actions(actions)], dim=1)

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        rewards: Tensor = self.layers(self.inputs(self.features(states, actions)))
        return rewards.squeeze(1)

    @torch.no_grad()
    def bonus(self, states: Any, actions: Any) -> np.ndarray:
        """The reward between 0 and 1, with 0.5 for an average step of the clips.

        Preferences fix neither its scale nor its zero. The bounds also limit what an agent can
        gain from states that the model has never seen, and is wrong about.
        """
        rewards = self(torch.as_tensor(states).cpu(), torch.as_tensor(actions).cpu())
        return np.asarray(self.outputs(rewards.unsqueeze(1)).squeeze(1).sigmoid().numpy())

    def save(self, folder: Path) -> None:
        saved = {
            "scripted": self.scripted,
            "agreement": self.agreement,
            "labels": self.labels,
            "weights": self.state_dict(),
        }
        checkpoint.write(folder / "reward.ptan2", {"feedback_version": FORMAT_VERSION, **saved})

    @classmethod
    def load(cls, folder: Path, env_id: str) -> "RewardModel":
        saved = read_versioned(folder / "reward.ptan2", "03_fit_reward.py")
        model = cls(env_id, saved["scripted"])
        model.load_state_dict(saved["weights"])
        model.agreement, model.labels = saved["agreement"], saved.get("labels")
        return model
