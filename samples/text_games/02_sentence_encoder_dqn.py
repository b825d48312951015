"""The same DQN, with a pretrained sentence encoder in the place of the LSTM.

The encoder is frozen, so each sentence is read only once, and only the layers above it learn.
It already knows that "take the key" is like "pick up the key from the floor".
"""

import functools
from dataclasses import dataclass

import torch
from ignite.engine import Engine
from quests.hub import load_pretrained
from quests.net import CommandNet
from quests.task import QuestConfig, QuestTask
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, replay, schedules
from ptan2.run import Count, Fraction, NonNegative, Positive, Run


@dataclass
class Config(QuestConfig):
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A hub name or a folder, of a model whose mean over tokens is a sentence's vector."""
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


class PretrainedEncoder(nn.Module):
    """The model is not a submodule, so target nets share it and checkpoints leave it out."""

    def __init__(self, name: str, device: torch.device) -> None:
        super().__init__()
        tokenizer, model = load_pretrained(name, "AutoModel")
        model.to(device)

        # One at a time: a vector's last digits would depend on its batch, and so would a resume.
        @functools.lru_cache(maxsize=100_000)
        def encode(sentence: str) -> Tensor:
            tokens = tokenizer(sentence, truncation=True, return_tensors="pt").to(device)
            vector = model(**tokens).last_hidden_state[0].mean(0)
            return nn.functional.layer_norm(vector, vector.shape)

        self._encode, self.features = encode, int(model.config.hidden_size)

    def forward(self, sentences: list[str]) -> Tensor:
        return torch.stack(list(map(self._encode, sentences)))


def main(run: Run[Config, QuestTask]) -> None:
    cfg = run.config
    encoder = PretrainedEncoder(cfg.encoder, run.device)
    net = CommandNet(encoder, encoder.features, cfg.hidden).to(run.device)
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
