"""`Presets`, and those that several scripts share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Presets:
    """Settings for some envs. They never change the learning settings on a script's default env.

    Attributes:
        by_env: Settings by env id. An Atari game takes "atari", then its ROM's name, and then
            "ram" with --ram, or else "cuda" on such a device. Any other env takes "not atari",
            and then its id. With other arguments or wrappers, its name or id does not count.
            A run that learns from logs takes "--dataset" or "--demos" last.
        common: Settings for every env in `by_env`, unless its own entry says otherwise.
    """

    by_env: Mapping[str, Mapping[str, Any]]
    common: Mapping[str, Any] = field(default_factory=dict)

    def plus(
        self, by_env: Mapping[str, Mapping[str, Any]] | None = None, **common: Any
    ) -> "Presets":
        """A copy with more settings. Where both have one for an env, the new one holds."""
        merged = dict(self.by_env)
        for env, settings in (by_env or {}).items():
            merged[env] = {**merged.get(env, {}), **settings}
        return Presets(merged, {**self.common, **common})


# Every `RunConfig` has these.
EVALUATION_PRESETS = Presets({
    # One episode's score is all or nothing, so it takes many to tell policies apart.
    "FrozenLake-v1": dict(eval_episodes=1000, pass_margin=0.035, eval_every=10_000),
    "ptan2/FrozenLakeNotSlippery-v1": dict(eval_episodes=1000),
    "Pendulum-v1": dict(pass_mark=-200.0, pass_margin=35, eval_episodes=60),
    # A policy that fails one episode in twenty misses the mark, and twenty often do not show that.
    "Acrobot-v1": dict(eval_episodes=100),
})  # fmt: skip

CONTROL_PRESETS = Presets({
    "Pendulum-v1": dict(steps=60_000, eval_every=1000, gamma=0.98),
    # These take a script's `common` settings.
    **{
        env: {}
        for env in (
            "MountainCarContinuous-v0", "InvertedPendulum-v5", "Hopper-v5", "HalfCheetah-v5",
            "Ant-v5",
        )
    },
})  # fmt: skip

ON_POLICY_PRESETS = Presets({
    "CartPole-v1": dict(pass_margin=20),
    "InvertedPendulum-v5": dict(pass_margin=45),
    "Hopper-v5": dict(pass_mark=2000.0, pass_margin=400, eval_every=50_000),
    "atari": dict(
        steps=10_000_000, eval_every=250_000, n_envs=16, clip_reward=True, episodic_life=True,
        frame_size=75, pixels="patches", hidden=(256,), tanh=False, normalize_rewards=False,
    ),
    "pong": dict(pass_mark=18.0, pass_margin=0.7),
    "ram": dict(pixels="conv", hidden=(256, 256)),
})  # fmt: skip

BLACK_BOX_PRESETS = Presets({
    "CartPole-v1": dict(pass_margin=20),
    "HalfCheetah-v5": dict(
        hidden=(), trial_steps=200, eval_every=100_000, pass_mark=500.0, pass_margin=500
    ),
})  # fmt: skip

BONUS_PRESETS = Presets({
    # A reward is ±1 and may come once in a hundred steps, while the bonus comes at every one.
    "atari": dict(bonus_scale=0.01, bonus_lr=3e-4, bonus_every=64, bits=64),
})  # fmt: skip

# With the one 3×3 convolution that a small board gets, this is about the net of MinAtar's paper.
# The support is centred on 0, so that a categorical net starts from the same values as the others.
# Its cells and rewards are 0 or 1, so there are no units to remove.
# The games have no time limit, and one of Freeway lasts 2,500 steps.
_MINATAR = dict(
    steps=300_000, eval_every=25_000, eval_max_steps=5000, n_envs=8, hidden=(128,), lr=5e-4,
    adam_eps=1e-5, batch_size=64, warmup=5000, steps_per_update=4, target_period=250,
    eps_steps=50_000, eps_final=0.01, beta_steps=300_000, v_min=-20.0, v_max=20.0,
    normalize_states=False, normalize_rewards=False,
)  # fmt: skip

DQN_PRESETS = Presets({
    **{
        f"MinAtar/{game}-{version}": _MINATAR
        for game in ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
        for version in ("v0", "v1")
    },
    "ptan2/CartPoleNoVelocity-v1": dict(
        steps=200_000, pass_margin=90, eval_every=4000, n_envs=8, lr=2e-3, batch_size=128,
        hidden=(64,), steps_per_update=8, target_period=50, eps_steps=20_000, n_steps=3,
        layer_norm=True, burn_in=2,
    ),
    "CartPole-v1": dict(
        steps=150_000, pass_margin=20, eval_every=2000, n_envs=4, lr=1e-3, batch_size=128,
        steps_per_update=4, target_period=50, eps_steps=10_000,
    ),
    "Acrobot-v1": dict(
        steps=200_000, pass_margin=12, n_envs=4, lr=1e-3, batch_size=128, steps_per_update=4,
        target_period=100, eps_steps=15_000,
    ),
    "MountainCar-v0": dict(
        steps=400_000, pass_mark=-120.0, pass_margin=12, n_envs=4, lr=1e-3, batch_size=128,
        steps_per_update=4, target_period=100, eps_steps=20_000, n_steps=5,
        warmup=20_000, warmup_hold=20,
    ),
    "LunarLander-v3": dict(
        steps=600_000, pass_margin=35, eval_every=10_000, eval_from=50.0, n_envs=8, lr=1e-3,
        batch_size=128, steps_per_update=4, target_period=200, eps_steps=30_000, n_steps=8,
        gamma=0.995, layer_norm=True,
    ),
    "atari": dict(
        steps=1_000_000, eval_every=50_000, n_envs=8, clip_reward=True, episodic_life=True,
        frame_size=75, pixels="patches", store="patches",
        hidden=(256,), lr=7e-4, adam_eps=1e-5,
        batch_size=64, warmup=3000, steps_per_update=4, updates_per_collect=2, target_period=100,
        eps_steps=15_000, eps_final=0.002, n_steps=5, alpha=0.5, beta=0.5, beta_steps=1_000_000,
        sigma0=0.1, atoms=51, v_min=-10.0, v_max=10.0,
    ),
    "pong": dict(
        steps=600_000, pass_mark=18.0, pass_margin=0.7, eval_every=15_000, eval_from=15.0,
        check_episodes=10, atoms=11, v_min=-2.5, v_max=2.5,
    ),
    "ram": dict(pixels="conv", hidden=(256, 256)),
})  # fmt: skip

# For DQN scripts whose own defaults are for Atari: other envs get these back.
ATARI_DQN_PRESETS = DQN_PRESETS.plus({
    "not atari": dict(
        clip_reward=False, episodic_life=False, frame_size=84, pixels="conv", store="frames",
        hidden=(128, 128), adam_eps=1e-8, warmup=1000, updates_per_collect=1, eps_final=0.02,
        n_steps=3,
    ),
})  # fmt: skip

_ATARI_SUPPORT = dict(atoms=26, v_min=-5.0, v_max=20.0)

_LEARNED_BY_DEFAULT: Mapping[str, Mapping[str, Any]] = {
    "CartPole-v1": dict(steps=150_000, pass_margin=20, eval_every=2000),
    "Acrobot-v1": dict(pass_margin=12),
    "MountainCar-v0": dict(steps=400_000, pass_mark=-120.0, pass_margin=12),
}

# For the DQN agents of `ptan2 train`.
DQN_RECIPE_PRESETS = Presets({**DQN_PRESETS.by_env, **_LEARNED_BY_DEFAULT}).plus(
    BONUS_PRESETS.by_env
).plus({
    # The best play averages -6.5 and a failure costs 15, so the mark is nine successes in ten.
    "ptan2/BitFlipping-v0": dict(
        steps=50_000, pass_mark=-7.35, pass_margin=0.5, eval_episodes=100, hidden=(256,),
        layer_norm=False, gamma=0.9, n_steps=1, steps_per_update=4, target_period=100,
        eps_steps=10_000, eps_final=0.1,
    ),
    # One set for every game. It is made for half an hour on two cores, of which one emulates a
    # step of each env while the other makes one update.
    "atari": dict(
        steps=2_000_000, eval_every=500_000, checkpoint_seconds=300.0, n_envs=16,
        steps_per_update=16, updates_per_collect=1, act_ahead=True, replay_size=200_000,
        lr=1e-3, weight_decay=0.1, average=200, target_period=200, layer_norm=False, sigma0=0.5,
        noisy_eps=0.01, search_steps=0, first_spread=1.0, **_ATARI_SUPPORT,
    ),
    # Pong keeps its pass mark and its evaluations, but not the samples' narrower support.
    "pong": dict(steps=2_000_000, **_ATARI_SUPPORT),
    "cuda": dict(store="device"),
    # The logs take the place of random play.
    "--demos": dict(warmup=0, search_steps=0, eps_start=0.1, cql_temperature=0.1, average=100),
})  # fmt: skip

OFFLINE_PRESETS = CONTROL_PRESETS.plus({
    "CartPole-v1": dict(steps=6000, hidden=(64, 64)),
    "Pendulum-v1": dict(
        steps=6000, pass_mark=None, pass_margin=0.0, hidden=(64, 64)
    ),
    "LunarLander-v3": dict(steps=20_000, eval_every=4000, data_steps=50_000),
    "Hopper-v5": dict(steps=15_000),
    "atari": dict(
        eval_every=5000, data_steps=10_000, clip_reward=True, frame_size=75, pixels="patches",
        store="patches", hidden=(256,), lr=7e-4, adam_eps=1e-5, batch_size=64, n_steps=5,
        cql_weight=0.1,
    ),
    "ram": dict(pixels="conv", hidden=(256, 256)),
})  # fmt: skip

# Beyond the Rainbow's own defaults are for 50M steps of Atari on a GPU.
BTR_PRESETS = Presets({
    "not atari": dict(
        steps=200_000, eval_every=5000, n_envs=8, clip_reward=False, protocol="default",
        channels=(16, 32, 32), shared=(128,), hidden=(64,), gamma=0.99, target_period=50, lr=1e-3,
        batch_size=128, steps_per_update=8, replay_size=100_000, warmup=1000, eps_steps=3000,
        eps_until=50_000,
    ),
    "CartPole-v1": dict(pass_margin=20, eval_every=2000),
    "ram": dict(shared=(512,)),
})  # fmt: skip
