"""The settings of a MiniWoB task, and scoring and filming a net on it."""

import contextlib
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from PIL import Image, ImageDraw
from torch import nn

from clicking import demonstrations, grid
from clicking.env import ClickEnv
from clicking.page import Page
from clicking.scripted import ScriptedAgent
from ptan2 import agent, experience, offline
from ptan2.evaluate import Video, play_episodes
from ptan2.run import Count, NonNegative, Task, TaskConfig

__all__ = ["WebConfig", "WebTask"]

_EPISODES_SHOWN = 10


@dataclass
class WebConfig(TaskConfig):
    env: str = "click-dialog"
    """A MiniWoB task that clicks can solve, such as click-test, click-tab or click-color."""
    steps: Count = 3000
    """The budget in clicks."""
    max_clicks: Count = 5
    """An episode that is not over after this many has failed."""
    pass_mark: float | None = 0.9
    """The share of episodes solved that counts as passing."""
    pass_margin: NonNegative = 0.07
    """Stop when an evaluation is this far above the pass mark."""
    eval_every: Count = 16
    """Clicks between evaluations."""
    eval_episodes: Count = 40
    """Episodes in an evaluation."""


class WebTask(Task[WebConfig]):
    """Training and evaluation take turns in one browser."""

    def __init__(self, config: WebConfig, device: torch.device) -> None:
        super().__init__(config, device)
        self.page = Page(config.env)

    def make_envs(self) -> list[ClickEnv]:
        """Only one, as there is only one browser."""
        return [ClickEnv(self.page, self.config.max_clicks)]

    def demonstrations(
        self, folder: str | None, scripted: int, gamma: float, seed: int
    ) -> experience.ExperienceReplayBuffer:
        """A buffer of the folder's clicks, or with no folder of `scripted` new episodes.

        --play learns nothing, and gets an empty one.
        """
        if self.config.play:
            return experience.ExperienceReplayBuffer(None, 1)
        (env,) = self.make_envs()
        if folder:
            dataset = demonstrations.load(Path(folder), env)
        else:
            played = demonstrations.solved_episodes(env, ScriptedAgent(env), seed)
            dataset = offline.Dataset(islice(played, scripted), name="The scripted play")
        print(dataset)
        return dataset.buffer(gamma)

    def score(self, net: nn.Module, seed: int, final: bool) -> list[float]:
        """1 for each episode that the likeliest clicks solve."""
        env, player = self._evaluation_env(), agent.GreedyAgent(net)
        return play_episodes(env, player, self.config.eval_episodes, seed)

    def show(self, net: nn.Module) -> dict[str, list[float]]:
        config, player = self.config, agent.GreedyAgent(net)
        with contextlib.ExitStack() as stack:
            env: gym.Env[Any, Any] = self._evaluation_env()
            if config.video:
                video = stack.enter_context(contextlib.closing(Video(config.video, 1)))
                env = _Filmed(self._evaluation_env(), video)
            scores = play_episodes(env, player, _EPISODES_SHOWN, config.seed)
        print(f"Solved {sum(scores):g} of {len(scores)} episodes.")
        return {"scores": scores}

    def close(self) -> None:
        self.page.close()

    def _evaluation_env(self) -> ClickEnv:
        """A greedy player would repeat a click that changes nothing, so that ends the episode."""
        return ClickEnv(self.page, self.config.max_clicks, patient=False)


class _Filmed(gym.Wrapper[Any, Any, Any, Any]):
    """Films each click on the page that it was aimed at: green if it solved the task, else red."""

    def __init__(self, env: ClickEnv, video: Video) -> None:
        super().__init__(env)
        self._clicked, self._video = env, video

    def step(self, action: Any) -> Any:
        frame = Image.fromarray(self._clicked.view.screen)
        result = self._clicked.step(action)
        (x, y), colour = grid.centre(int(action)), "limegreen" if result[1] else "red"
        ImageDraw.Draw(frame).ellipse((x - 6, y - 6, x + 6, y + 6), outline=colour, width=3)
        self._video.add(frame)
        return result
