"""The settings of a run on a MiniWoB task, its scores, and its playback."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

import gymnasium as gym
from PIL import Image, ImageDraw

from clicking import demonstrations, grid
from clicking.env import ClickEnv
from clicking.page import Page
from clicking.scripted import ScriptedAgent
from ptan2.agent import GreedyAgent
from ptan2.evaluate import Video, play_episodes
from ptan2.offline import Dataset
from ptan2.run import Count, Fraction, NonNegative, Positive, TaskConfig, TaskRun

__all__ = ["DemonstrationConfig", "WebConfig", "WebRun"]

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
    channels: Count = 16
    """Features of each cell."""
    gamma: Fraction = 0.5
    """The discount per step. A low one makes a wasted click costly."""
    lam: Fraction = 0.0
    """GAE's λ. With 0, a miss gets no credit for the hit that happens to follow it."""
    lr: Positive = 0.004
    """Adam's learning rate."""
    rollout: Count = 16
    """Clicks between updates."""
    epochs: Count = 8
    """Passes over each rollout."""
    clip: Positive = 0.5
    """The share by which a click's probability may move before the loss stops rewarding it."""
    entropy: NonNegative = 0.01
    """The weight of the entropy bonus."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's loss."""
    grad_clip: Positive = 0.5
    """The longest that a gradient may be."""


@dataclass
class DemonstrationConfig(WebConfig):
    dataset: str | None = None
    """A folder from 04_record_demonstrations.py. By default, scripted ones are played first."""
    scripted: Count = 5
    """How many of those."""
    batch_size: Count = 16
    """Demonstrated clicks in an update."""
    imitation: NonNegative = 1.0
    """The weight of their loss."""


Config = TypeVar("Config", bound=WebConfig)


class WebRun(TaskRun[Config]):
    """Training and evaluation take turns in one browser, which `from_flags` closes."""

    def __init__(self, config: Config, script: str = "python") -> None:
        super().__init__(config, script)
        self.page = Page(config.env)

    @classmethod
    @contextlib.contextmanager
    def from_flags(cls, config_type: type[Config], *args: Any, **options: Any) -> Iterator[Self]:
        with super().from_flags(config_type, *args, **options) as run, contextlib.closing(run.page):
            yield run

    def make_env(self, patient: bool = True) -> ClickEnv:
        return ClickEnv(self.page, self.config.max_clicks, patient)

    def demonstrations(self: "WebRun[Any]") -> Any:
        """A buffer of --dataset's clicks or of scripted ones, or None with --play."""
        config, env = self.config, self.make_env()
        if config.play:
            return None
        if config.dataset:
            dataset = demonstrations.load(Path(config.dataset), env)
        else:
            played = demonstrations.solved_episodes(env, ScriptedAgent(env), self.env_seed + 1)
            dataset = Dataset(islice(played, config.scripted), name="The scripted play")
        print(dataset)
        return dataset.buffer(config.gamma)

    def score(self, net: Any, seed: int, final: bool) -> list[float]:
        """1 for each episode that the likeliest clicks solve."""
        env, player = self.make_env(patient=False), GreedyAgent(net, device=self.device)
        return play_episodes(env, player, self.config.eval_episodes, seed)

    def show(self, net: Any) -> dict[str, Any]:
        config, player = self.config, GreedyAgent(net, device=self.device)
        with contextlib.ExitStack() as stack:
            env: Any = self.make_env(patient=False)
            if config.video:
                env = _Filmed(env, stack.enter_context(contextlib.closing(Video(config.video, 1))))
            scores = play_episodes(env, player, _EPISODES_SHOWN, config.seed)
        print(f"Solved {sum(scores):g} of {len(scores)} episodes.")
        return {"scores": scores}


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
