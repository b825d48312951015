"""Ways to explore, under DQN: --bonus none, counts, rnd or icm, and --noisy in place of ε.

MountainCar pays -1 a step until the car reaches a flag, which takes a long run of the right
pushes. Random ones cancel out, so until then every action looks the same. A bonus for new states
gives the agent something to learn meanwhile.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from ignite.engine import Engine, Events
from torch import nn

from ptan2 import actions, agent, experience, ignite, losses, nets, schedules
from ptan2.run import BonusConfig, Count, DQNConfig, DQNRun, Fraction, NonNegative, make_curiosity


@dataclass
class Config(BonusConfig, DQNConfig):
    env: str = "MountainCar-v0"
    """A Gymnasium id, module:Id, or an Atari game such as Pong. A known one brings its preset."""
    bonus: Literal["none", "counts", "rnd", "icm"] = "counts"
    """A reward for reaching what is new. Reported scores never include it."""
    noisy: bool = False
    """Explore by noise in the weights, and not by ε."""
    sigma0: NonNegative = 0.5
    """The noise that a layer starts with."""
    noise_steps: Count = 800
    """Env steps that one draw of the noise plays for."""
    n_steps: Count = 3
    """Steps of real reward before the bootstrap."""
    eps_final: Fraction = 0.02
    """The share of random actions, once it has fallen from 1."""
    eps_steps: Count = 20_000
    """Env steps over which it falls."""

    presets: ClassVar = {
        # The usual preset holds its first random actions, which would find the flag for us.
        "MountainCar-v0": dict(
            warmup=1000, warmup_hold=1, pass_mark=-130.0, pass_margin=20, steps=200_000, n_envs=8,
            steps_per_update=8, hidden=(64, 64), layer_norm=True, sigma0=0.1, eval_from=-195.0,
        )
    }  # fmt: skip


def main(run: DQNRun[Config]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    sizes = encoder.out_features, run.action_count
    head = nets.NoisyLinear(*sizes, cfg.sigma0) if cfg.noisy else nn.Linear(*sizes)
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = actions.EpsilonGreedyActionSelector(0.0)
    policy = agent.DQNAgent(net, selector, run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    curiosity = make_curiosity(run)
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed, shaper=curiosity
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.make_storage())
    batches = run.make_batches(buffer)

    def update(engine: Engine, batch: experience.Batch) -> dict[str, Any]:
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        loss = losses.huber(errors).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return {"loss": loss.detach(), "bonus": curiosity and curiosity.mean_bonus}

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    if cfg.noisy:

        @engine.on(Events.GET_BATCH_STARTED)
        def play_with_one_draw() -> None:
            nets.hold_noise(net, seed=run.env_seed + source.env_steps // cfg.noise_steps)

        engine.add_event_handler(Events.ITERATION_STARTED, nets.set_noise, net, True)
    else:
        epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
        ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


if __name__ == "__main__":
    with DQNRun.from_flags(Config, __doc__) as run:
        main(run)
