"""The samples log their diagnostics, and train just as they would without them."""

from unittest import mock

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ptan2 import diagnostics
from ptan2.run import Run
from tests.commands import outcome, run_script, sample

DQN = "--warmup 20 --steps-per-update 1 --batch-size 8 --steps 150 --returns-every 100"
EPISODES = "--episodes 2 --steps 4000"
ROLLOUTS = "--env CartPole-v1 --n-envs 1 --rollout 2 --steps 210"
RETURNS = "return_q10 return_q50 return_q90"


@pytest.mark.parametrize(
    ("script", "flags", "names"),
    [
        *(
            (f"rainbow/0{number}", DQN, "mean_q predicted_return real_return")
            for number in (1, 2, 3, 5)
        ),
        ("rainbow/04", DQN, "mean_q snr_1 snr_2"),
        ("rainbow/06", DQN, "mean_q value advantage"),
        ("rainbow/07", DQN, f"mean_q {RETURNS}"),
        ("rainbow/08", DQN, f"mean_q snr_4 value advantage {RETURNS}"),
        ("policy_gradient/01", EPISODES, "grad_variance grad_mean_norm"),
        ("policy_gradient/02", EPISODES, "grad_variance grad_mean_norm"),
        ("policy_gradient/03", "--batch-size 4 --n-steps 3 --steps 450", "entropy kl grad_norm"),
        ("actor_critic/01", ROLLOUTS, "entropy kl grad_norm grad_max"),
        ("continuous/01", f"{ROLLOUTS} --env Pendulum-v1", "kl"),
        ("trust_region/01", f"{ROLLOUTS} --epochs 1", "kl"),
        ("trust_region/03", ROLLOUTS, "kl"),
    ],
)
def test_a_sample_logs_its_diagnostics_and_trains_the_same(script, flags, names, tmp_path):
    flags += " --hidden 8 --eval-episodes 1 --no-progress --out"
    run_script(sample(script), flags, tmp_path / "with")
    board = EventAccumulator(str(tmp_path / "with")).Reload()
    for name in names.split():
        assert np.isfinite(board.Scalars(f"train/{name}")[-1].value)

    idle = {name: mock.Mock(return_value={}) for name in diagnostics.__all__}
    idle |= {name: mock.Mock(return_value=0.0) for name in ("mean_q", "policy_kl")}
    no_play = mock.patch.multiple(Run, sample_states=mock.DEFAULT, sample_episodes=mock.DEFAULT)
    with mock.patch.multiple(diagnostics, **idle), no_play:
        run_script(sample(script), flags, tmp_path / "without")
    assert outcome(tmp_path / "with") == outcome(tmp_path / "without")
