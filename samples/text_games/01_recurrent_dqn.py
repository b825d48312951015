"""A DQN plays TextWorld quests, with an LSTM that learns to read them from rewards alone.

The LSTM turns each sentence and each admissible command into a vector, and the net gives a
Q-value for each command. The score is the share of its training games that it wins.

Replay is prioritized, but without its paper's importance weights, as the games are deterministic.
"""

import functools
import re
import zlib
from dataclasses import dataclass

import torch
from ignite.engine import Engine
from quests.net import CommandNet
from quests.task import QuestConfig, QuestTask
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, replay, schedules
from ptan2.run import Count, Fraction, NonNegative, Positive, Run

WORDS = 8192


@dataclass
class Config(QuestConfig):
    features: Count = 32  # The size of a word's vector, and of the LSTM's state.
    hidden: Count = 128  # The size of the dense layers.
    gamma: Fraction = 0.5  # The discount per step.
    lr: Positive = 2e-3  # Adam's learning rate.
    batch_size: Count = 32  # Records in a batch.
    replay_size: Count = 10_000  # Records in the replay buffer.
    alpha: NonNegative = 1.0  # How strongly replay favours large errors. 0 is uniform.
    warmup: Count = 200  # Learning starts after this many steps.
    steps_per_update: Positive = 4  # The training frequency: env steps per gradient step.
    target_period: Count = 50  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.1  # The share of random commands, once it has fallen from 1.
    eps_steps: Count = 600  # Env steps over which that share falls.


@functools.lru_cache(maxsize=50_000)
def tokens(sentence: str) -> Tensor:
    """Words are hashed, so a new game needs no new vocabulary. 0 is padding."""
    words = re.findall(r"\w+", sentence.lower()) or [""]
    return torch.tensor([1 + zlib.crc32(word.encode()) % (WORDS - 1) for word in words])


class RecurrentEncoder(nn.Module):
    """A sentence's vector is the mean of the LSTM's outputs over its words."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, features)
        self.lstm = nn.LSTM(features, features, batch_first=True)

    def forward(self, sentences: list[str]) -> Tensor:
        # Most sentences are short, so the long ones are padded apart from them.
        rows = list(map(tokens, sentences))
        groups: dict[int, list[int]] = {}
        for i, row in enumerate(rows):
            groups.setdefault(max(row.shape[0], 4).bit_length(), []).append(i)
        vectors = torch.cat([self._read([rows[i] for i in group]) for group in groups.values()])
        order = torch.tensor([i for group in groups.values() for i in group]).argsort()
        return nn.functional.layer_norm(vectors[order], vectors.shape[1:])

    def _read(self, rows: list[Tensor]) -> Tensor:
        ids = nn.utils.rnn.pad_sequence(rows, batch_first=True).to(self.words.weight.device)
        outputs, _ = self.lstm(self.words(ids))
        real = (ids > 0).float()
        return torch.einsum("nwf,nw->nf", outputs, real / real.sum(1, keepdim=True))


def main(run: Run[Config, QuestTask]) -> None:
    cfg = run.config
    net = CommandNet(RecurrentEncoder(cfg.features), cfg.features, cfg.hidden).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    player = agent.DQNAgent(net, selector)
    envs = run.make_envs()  # A quests.env.QuestEnv, whose hints reward each step towards the goal.
    source = experience.ExperienceSourceFirstLast(envs, player, cfg.gamma, env_seed=run.env_seed)
    # Most records repeat what is known. Priorities favour the first step into a new scene.
    buffer = experience.PrioritizedReplayBuffer(source, cfg.replay_size, cfg.alpha)
    batches = replay.BatchStream(
        buffer,
        cfg.batch_size,
        warmup=cfg.warmup,
        steps_per_update=cfg.steps_per_update,
        device=run.device,
    )

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        next_q = target.target_model(batch.next_states)
        targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        loss = losses.huber(errors).mean()  # Games are deterministic, so there is no bias to undo.
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        buffer.update_priorities(batch.indices, errors.detach().abs() + 0.01)
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    with run.attach(engine, batches, source, net, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__, task=QuestTask) as run:
        main(run)
