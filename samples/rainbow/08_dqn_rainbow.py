"""Rainbow (Hessel et al. 2018): all six ideas of this folder in one agent.

n-step returns, double Q-learning, noisy layers, prioritized replay, a dueling head and a
categorical loss, which here also gives the priorities.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, replay, schedules
from ptan2.presets import DQN_PRESETS, book_preset
from ptan2.run import Count, Fraction, NonNegative, Positive, QConfig, QWatch, Run, Whole


@dataclass
class Config(QConfig):
    n_envs: Count = 4  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    steps_per_update: Positive = 4  # The training frequency: env steps per gradient step.
    target_period: Count = 50  # Gradient steps between copies to the target net.
    n_steps: Count = 3  # Steps of real reward before the bootstrap.
    sigma0: NonNegative = 0.5  # The noise that a layer starts with.
    noisy_encoder: bool = True  # The encoder's dense layers are noisy too, as in the paper.
    stream_layers: Whole = 1  # Each stream has its own copy of the last this many hidden layers.
    alpha: NonNegative = 0.5  # How strongly priorities count. 0 is uniform replay.
    beta: Fraction = 0.4  # The share of the sampling bias that the weights undo. It rises to 1.
    beta_steps: Count = 100_000  # Env steps until β is 1.
    atoms: Count = 51  # Returns in the support.
    v_min: float | None = None  # The lowest of them. By default it follows the rewards seen.
    v_max: float | None = None  # The highest of them.

    presets: ClassVar = DQN_PRESETS  # Settings for other envs than CartPole, and the pass marks.
    named_presets: ClassVar = book_preset("rainbow/08")


def main(run: Run[Config]) -> None:
    cfg = run.config
    split = max(len(cfg.hidden) - cfg.stream_layers, 0)
    shared, own = cfg.hidden[:split], cfg.hidden[split:]
    encoder = run.encoder(shared, noisy=cfg.noisy_encoder, sigma0=cfg.sigma0)

    def stream(outputs: int) -> nn.Module:
        sizes = encoder.out_features, own, outputs
        return nets.dense_layers(*sizes, cfg.layer_norm, cfg.tanh, noisy=True, sigma0=cfg.sigma0)

    head = nets.Dueling(value=stream(cfg.atoms), advantage=stream(run.action_count * cfg.atoms))
    v_min, v_max = run.support(cfg.v_min, cfg.v_max)
    net = nets.Categorical(nn.Sequential(encoder, head), cfg.atoms, v_min, v_max).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    policy = agent.DQNAgent(net, actions.ArgmaxActionSelector())
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(
        envs, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )
    buffer = experience.PrioritizedReplayBuffer(
        source, cfg.replay_size, cfg.alpha, storage=run.storage()
    )
    batches = replay.BatchStream(
        buffer,
        cfg.batch_size,
        beta=schedules.Linear(cfg.beta, 1.0, cfg.beta_steps),
        device=run.device,
        **cfg.pace,
    )

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            next_logits = target.target_model.logits(batch.next_states)
            choosing_q = net(batch.next_states)  # Double DQN: the online net picks the action.
            targets = losses.categorical_target(
                batch.rewards, batch.discounts, next_logits, net.support, next_online=choosing_q
            )
        divergences = losses.categorical_loss(net.logits(batch.states), batch.actions, targets)
        loss = (batch.weights * divergences).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        buffer.update_priorities(batch.indices, divergences)
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    ignite.SupportWatch(net).attach(engine)
    QWatch(run, net).attach(engine)
    run.standardize(net, target)  # So that the env's units do not matter.
    with run.attach(engine, batches, source, net, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
