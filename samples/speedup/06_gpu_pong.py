"""Pong from pixels on a GPU, which learns while the CPU's cores run the emulators.

The agent is a double, dueling, n-step DQN with prioritized replay, which plays with a running
average of its weights. Compare 05_fast_pong.py for how differently the work reaches the device:

- The replay buffer is on the GPU, so a frame crosses over once and not at each replay.
- Drawing a batch, the loss, the optimizer's step and the new priorities are one CUDA graph.
- The agent chooses its next actions before the updates, so the envs step during them.
- A GPU takes little longer over a large batch, so there are fewer updates, on larger batches.

It has not been run on a GPU yet, nor tuned on Pong. It also runs on a CPU: try --env CartPole-v1.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from ptan2 import actions, agent, envs, experience, losses, nets, optim, replay, schedules
from ptan2.presets import ATARI_DQN_PRESETS
from ptan2.run import Count, Fraction, NonNegative, PixelConfig, Positive, Run, Whole


@dataclass
class Config(PixelConfig):
    env: str = "Pong"  # An Atari game, or any other env with discrete actions.
    n_envs: Count = 32  # Envs that are played side by side. An emulator takes 0.2 s to start.
    env_threads: Whole = 0  # Threads for Atari's emulators. 0 is one for each core.
    clip_reward: bool = True  # Learn from rewards clipped to ±1. Reported scores stay real.
    episodic_life: bool = True  # A lost life ends the learner's episode.
    frame_size: Count = 75  # The side of the grey square that the screen is shrunk to.
    pixels: Literal["conv", "patches"] = "patches"  # The Nature DQN's encoder, or a cheaper one.
    hidden: tuple[int, ...] = (256,)  # The sizes of the dense layers.
    layer_norm: bool = False  # Normalise each dense layer.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # AdamW's learning rate.
    adam_eps: Positive = 1e-5  # AdamW's ε.
    batch_size: Count = 256  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    warmup: Whole = 4096  # Learning starts after this many random steps.
    warmup_hold: Count = 1  # Each of those random actions lasts this many steps, on average.
    steps_per_update: Positive = 8  # The training frequency: env steps per gradient step.
    updates_per_collect: Count = 4  # Gradient steps in a row: as many as one step of all envs buys.
    target_period: Count = 50  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.002  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 20_000  # Env steps over which that share falls.
    n_steps: Count = 5  # Steps of real reward before the bootstrap.
    alpha: NonNegative = 0.5  # How strongly priorities count. 0 is uniform replay.
    beta: Fraction = 0.5  # The share of the sampling bias that the weights undo.
    weight_decay: NonNegative = 0.3  # AdamW's. It wears away what was learned by heart.
    keep: Fraction = 0.96  # The share of the average that is kept when the net is blended in.
    check_episodes: Count | None = 10  # Episodes in an evaluation, except for the final one.
    compile: bool = True  # On a GPU, capture the update as a CUDA graph.

    adjustable: ClassVar[str] = "env_threads compile"
    unused: ClassVar[str] = "info_keys"
    # Settings for other envs, and each env's pass mark. With this many envs a game is over only
    # after 50,000 steps or so. Its score is old news by then, so evaluations start at a low one.
    presets: ClassVar = ATARI_DQN_PRESETS.plus({"pong": dict(eval_from=0.0, eval_every=30_000)})


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nets.Dueling(
        value=nn.Linear(encoder.out_features, 1),
        advantage=nn.Linear(encoder.out_features, run.action_count),
    )
    net = nn.Sequential(encoder, head).to(run.device)
    target, average = agent.TargetNet(net), agent.TargetNet(net)
    optimizer = torch.optim.AdamW(
        net.parameters(), cfg.lr, eps=cfg.adam_eps, weight_decay=cfg.weight_decay, fused=True
    )

    selector = actions.EpsilonGreedyActionSelector(1.0)
    policy = agent.DQNAgent(average.target_model, selector)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    many = run.make_envs(num_threads=cfg.env_threads)
    source = experience.ExperienceSourceFirstLast(
        many, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )
    screens = envs.is_atari(cfg.env) and not cfg.ram
    buffer = replay.DeviceBuffer(
        source, cfg.replay_size, cfg.alpha, device=run.device, stacked_frames=screens
    )
    updates = replay.UpdateStream(
        buffer,
        cfg.batch_size,
        warmup=cfg.warmup,
        steps_per_update=cfg.steps_per_update,
        updates_per_collect=cfg.updates_per_collect,
        beta=cfg.beta,
        act_ahead=True,
    )

    def replay_loss() -> Tensor:
        batch = updates.draw()
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            choosing_q = net(batch.next_states)
            targets = losses.double_q_target(batch.rewards, batch.discounts, choosing_q, next_q)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        buffer.update_priorities(batch.indices, errors.abs())
        return (batch.weights * losses.huber(errors)).mean()

    update = optim.Update(replay_loss, optimizer, compile=cfg.compile and run.device.type == "cuda")
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    parts = {"learner": net, "target": target, "optimizer": optimizer}
    for _ in run.loop(updates, source, average.target_model, **parts):
        loss = update()
        if run.updates % cfg.target_period == 0:
            target.sync()
        if run.updates % 4 == 0:
            average.alpha_sync(cfg.keep)
        selector.epsilon = epsilon(source.env_steps)
        run.log(loss=loss, epsilon=selector.epsilon)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
