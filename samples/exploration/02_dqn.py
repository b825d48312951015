"""Ways to explore, under DQN: --bonus none, counts, rnd or icm, and --noisy in place of ε.

MountainCar pays -1 a step until the car reaches a flag, which takes a long run of the right
pushes. Random ones cancel out, so until then every action looks the same. A bonus for new states
gives the agent something to learn meanwhile.

A source's `shaper` is a function that changes the rewards, and the bonus is one. Reported scores
never include it. The noisy nets paper draws new noise at each step. Here one draw plays for many,
since only a consistent policy gets up the hill.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from ignite.engine import Engine, Events
from torch import nn

from ptan2 import actions, agent, experience, ignite, losses, nets, replay, schedules
from ptan2.presets import BONUS_PRESETS, DQN_PRESETS, book_preset
from ptan2.run import (
    BonusOptions,
    Count,
    Fraction,
    NetOptions,
    NonNegative,
    Positive,
    ReplayOptions,
    Run,
    RunConfig,
    UnitOptions,
)


@dataclass
class Config(UnitOptions, NetOptions, ReplayOptions, BonusOptions, RunConfig):
    env: str = "MountainCar-v0"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    n_envs: Count = 8  # Envs that are played side by side.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    layer_norm: bool = True  # Normalise each dense layer.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    steps_per_update: Positive = 8  # The training frequency: env steps per gradient step.
    target_period: Count = 100  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.02  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 20_000  # Env steps over which that share falls.
    n_steps: Count = 5  # Steps of real reward before the bootstrap.
    noisy: bool = False  # Explore by noise in the weights, and not by ε.
    noisy_encoder: bool = True  # With --noisy, the encoder's dense layers are noisy too.
    sigma0: NonNegative = 0.1  # The noise that a layer starts with.
    noise_steps: Count = 800  # Env steps that one draw of the noise plays for.
    bonus: Literal["none", "counts", "rnd", "icm"] = "counts"  # A reward for what is new.

    presets: ClassVar = DQN_PRESETS.plus(BONUS_PRESETS.by_env).plus(
        {"MountainCar-v0": dict(steps=200_000, pass_mark=-130.0, pass_margin=20, eval_from=-195.0)},
        hidden=(128, 128), layer_norm=False, n_steps=3, sigma0=0.5,
    )  # fmt: skip
    named_presets: ClassVar = book_preset("exploration/02")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden, noisy=cfg.noisy and cfg.noisy_encoder, sigma0=cfg.sigma0)
    sizes = encoder.out_features, run.action_count
    head = nets.NoisyLinear(*sizes, cfg.sigma0) if cfg.noisy else nn.Linear(*sizes)
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = actions.EpsilonGreedyActionSelector(0.0)
    policy = agent.DQNAgent(net, selector)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    curiosity = run.curiosity(lambda: run.encoder(cfg.hidden))
    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(
        envs, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed, shaper=curiosity
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.storage())
    batches = replay.BatchStream(buffer, cfg.batch_size, device=run.device, **cfg.pace)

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
    run.standardize(net, target)  # So that the env's units do not matter.
    with run.attach(engine, batches, source, net, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
