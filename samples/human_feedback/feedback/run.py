"""A run that goes on from a feedback folder's agent, with its reward model."""

import contextlib
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from feedback import scripted
from feedback.reward import RewardModel
from feedback.steps import DEFAULT, run_missing
from ptan2 import agent, experience, nets
from ptan2.errors import InputError
from ptan2.evaluate import load_policy
from ptan2.run import Count, OnPolicyConfig, OnPolicyRun, Positive, read_config

__all__ = ["FineTuneConfig", "FineTuneRun"]


@dataclass
class FineTuneConfig(OnPolicyConfig):
    feedback: str | None = None
    """A folder with a fitted reward. By default one is made, by the scripted labeller."""
    steps: Count = 100_000
    """The budget in env steps, over all envs."""
    eval_every: Count = 25_000
    """Env steps between evaluations."""
    weight: Positive = 4.0
    """What the learned reward, which is between 0 and 1, counts for beside the env's."""

    unused: ClassVar = "hidden tanh layer_norm std normalize_states pixels still precision"


Config = TypeVar("Config", bound=FineTuneConfig)


class FineTuneRun(OnPolicyRun[Config]):
    """The best policy is the one with most reward, learned and the env's, as a user would pick it.

    With scripted labels the wish is known. The final score is then the share of the time limit
    that is spent as wished, and the pass mark is the next whole percent above the agent's before.
    """

    def __init__(self, config: Config, script: str = "python") -> None:
        super().__init__(config, script)
        folder = Path(config.feedback or f"{DEFAULT}-scripted-{config.seed}").resolve()
        if config.feedback is None:
            if config.env != "CartPole-v1":
                raise InputError("The scripted labeller knows only CartPole-v1. Give --feedback.")
            run_missing(folder, before=4, seed=config.seed, videos=False)
        config.feedback = str(folder)
        if (env := read_config(folder / "base")["settings"]["env"]) != config.env:
            raise InputError(f"The feedback in {folder} is on {env}. Give --env {env}.")
        self.reward = RewardModel.load(folder, config.env)
        if self.reward.agreement is not None:
            self.figures["Held-out pairs right"] = self.reward.agreement
        self.pass_mark, self.stops_early = config.pass_mark, False

    def make_actor_critic(self, head: Any = None) -> nets.ActorCritic:
        """The agent that played the clips."""
        config: Any = self.config
        base: Any = load_policy(Path(config.feedback, "base")).net
        rewards = nets.RewardNormalizer(config.n_envs) if config.normalize_rewards else None
        net = nets.ActorCritic(base.shared, base.actor, base.critic, base.normalizer, rewards)
        return net.train().to(self.device)

    def score(self, net: Any, seed: int, final: bool) -> list[float]:
        if not (final and self.reward.scripted):
            return [
                float(one.rewards.sum())
                + self.config.weight * float(self.reward.bonus(one.states, one.actions).sum())
                for one in self._episodes(net, seed)
            ]
        (before, old_score), (after, score) = (
            self._as_wished(one, seed) for one in (self.make_actor_critic(), net)
        )
        if self.config.pass_mark is None:
            self.pass_mark = (int(100 * np.mean(before)) + 1) / 100
        self.figures["Before, by the scripted wish"] = float(np.mean(before))
        self.figures |= {"The env's score before": old_score, "The env's score after": score}
        return after

    def _as_wished(self, net: Any, seed: int) -> tuple[list[float], float]:
        episodes, limit = self._episodes(net, seed), self.make_env().spec.max_episode_steps
        shares = [float(scripted.pleased(one.states).sum() / limit) for one in episodes]
        return shares, float(np.mean([one.rewards.sum() for one in episodes]))

    def _episodes(self, net: Any, seed: int) -> list[experience.Rollout]:
        """One env, since the first of several to finish would be the shortest."""
        with contextlib.closing(self.make_env()) as env:
            greedy = agent.GreedyAgent(net, device=self.device)
            source = experience.EpisodeSource(env, greedy, 1.0, 1, env_seed=seed)
            return [one for (one,) in islice(source, self.config.eval_episodes)]
