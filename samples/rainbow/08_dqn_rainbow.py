"""Rainbow (Hessel et al. 2018): all six ideas of this folder in one agent.

n-step returns, double Q-learning, noisy layers, prioritized replay, a dueling head and a
categorical loss, which here also gives the priorities.
"""

from dataclasses import dataclass

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, schedules
from ptan2.run import Count, DQNConfig, DQNRun, Fraction, NonNegative


@dataclass
class Config(DQNConfig):
    n_steps: Count = 3
    """Steps of real reward before the bootstrap."""
    sigma0: NonNegative = 0.5
    """The noise that a layer starts with."""
    alpha: NonNegative = 0.5
    """How strongly priorities count. 0 is uniform replay."""
    beta: Fraction = 0.4
    """How much of the sampling bias the weights undo at first. It rises to 1."""
    beta_steps: Count = 100_000
    """Env steps until β is 1."""
    atoms: Count = 51
    """Returns in the support."""
    v_min: float | None = None
    """The lowest of them. By default, from γ and the rewards of some random play."""
    v_max: float | None = None
    """The highest of them."""


def main(run: DQNRun[Config]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    head = nets.Dueling(
        value=nets.NoisyLinear(encoder.out_features, cfg.atoms, cfg.sigma0),
        advantage=nets.NoisyLinear(encoder.out_features, run.action_count * cfg.atoms, cfg.sigma0),
    )
    v_min, v_max = run.support(cfg.v_min, cfg.v_max)
    net = nets.Categorical(nn.Sequential(encoder, head), cfg.atoms, v_min, v_max).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    policy = agent.DQNAgent(net, actions.ArgmaxActionSelector(), run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )
    buffer = experience.PrioritizedReplayBuffer(
        source, cfg.replay_size, cfg.alpha, storage=run.make_storage()
    )
    batches = run.make_batches(buffer, beta=schedules.Linear(cfg.beta, 1.0, cfg.beta_steps))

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
    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


if __name__ == "__main__":
    with DQNRun.from_flags(Config, __doc__) as run:
        main(run)
