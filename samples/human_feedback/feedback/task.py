"""A task that goes on from a feedback folder's agent, with its reward model."""

import contextlib
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import ClassVar, cast

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from feedback import scripted
from feedback.commands import command
from feedback.reward import RewardModel
from feedback.steps import DEFAULT, run_missing
from feedback.store import Labels
from ptan2 import agent, experience, nets
from ptan2.errors import InputError
from ptan2.evaluate import load_policy
from ptan2.run import Count, GymTask, Positive, RunConfig, read_config

__all__ = ["FineTuneConfig", "FineTuneTask"]


@dataclass(kw_only=True)
class FineTuneConfig(RunConfig):
    env: str = "CartPole-v1"
    """The Gymnasium id of the env that the clips came from."""
    feedback: str | None = None
    """A folder with a fitted reward. By default one is made, by the scripted labeller."""
    steps: Count = 100_000
    """The budget in env steps, over all envs."""
    eval_every: Count = 25_000
    """Env steps between evaluations."""
    weight: Positive  # Scores need the learned reward's weight, which the script sets.

    # The net and the env come from the feedback folder, so neither can be changed. The pass mark
    # is on another scale than the evaluations, so no run stops at it.
    unused: ClassVar = "init_from env_kwargs wrapper protocol info_keys pass_margin stop_early"


class FineTuneTask(GymTask[FineTuneConfig]):
    """The best policy is the one with the highest sum of the env's reward and the learned one.

    With scripted labels, what the labeller wishes for is known. The final score is then the share
    of the time limit that is spent as wished. The pass mark is the next whole percent above the
    agent's share before fine-tuning.
    """

    def __init__(self, config: FineTuneConfig, device: torch.device) -> None:
        super().__init__(config, device)
        folder = Path(config.feedback or f"{DEFAULT}-scripted-{config.seed}").resolve()
        if config.feedback is None:
            if config.env != "CartPole-v1":
                raise InputError("The scripted labeller knows only CartPole-v1. Give --feedback.")
            run_missing(folder, before=4, seed=config.seed, videos=False)
        config.feedback, self._base = str(folder), folder / "base"
        if (env := read_config(self._base)["settings"]["env"]) != config.env:
            raise InputError(f"The feedback in {folder} is on {env}. Give --env {env}.")
        self.reward = RewardModel.load(folder, config.env)
        is_new = not (config.resume or config.play)  # Any other run has its reward in its folder.
        if is_new and self.reward.labels not in (None, sorted(map(list, Labels(folder).all()))):
            again = command("03_fit_reward.py", folder)
            raise InputError(f"The labels have changed since the reward was fitted. Run: {again}")
        if self.reward.agreement is not None:
            self.figures["Held-out pairs right"] = self.reward.agreement
        self.pass_mark, self.stops_early = config.pass_mark, False

    def load_base_net(self) -> nets.ActorCritic:
        """A new copy of the net that played the clips, on the task's device."""
        return cast(nets.ActorCritic, load_policy(self._base, self.device).net)

    def score(self, net: nn.Module, seed: int, final: bool) -> list[float]:
        if not (final and self.reward.scripted):
            return [
                float(one.rewards.sum())
                + self.config.weight * float(self.reward.bonus(one.states, one.actions).sum())
                for one in self._episodes(net, seed)
            ]
        (before, old_score), (after, score) = (
            self._as_wished(one, seed) for one in (self.load_base_net(), net)
        )
        if self.config.pass_mark is None:
            self.pass_mark = (int(100 * np.mean(before)) + 1) / 100
        self.figures["Before, by the scripted wish"] = float(np.mean(before))
        self.figures |= {"The env's score before": old_score, "The env's score after": score}
        return after

    def _as_wished(self, net: nn.Module, seed: int) -> tuple[list[float], float]:
        limit = cast(int, gym.spec(self.config.env).max_episode_steps)  # CartPole has one.
        episodes = self._episodes(net, seed)
        shares = [float(scripted.pleased(one.states).sum() / limit) for one in episodes]
        return shares, float(np.mean([one.rewards.sum() for one in episodes]))

    def _episodes(self, net: nn.Module, seed: int) -> list[experience.Rollout]:
        """One env, since the first of several to finish would be the shortest."""
        with contextlib.closing(self.make_env()) as env:
            greedy = agent.GreedyAgent(net)
            source = experience.EpisodeSource(env, greedy, 1.0, 1, env_seed=seed)
            return [one for (one,) in islice(source, self.config.eval_episodes)]
