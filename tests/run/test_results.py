"""Where a run starts, when it stops, and what result.json says of its last policy."""

import gymnasium
import pytest
import torch
from torch import nn

from ptan2 import agent, checkpoint, nets, train
from ptan2.errors import InputError
from ptan2.evaluate import load_policy
from ptan2.run import Run, read_config
from tests.boards import Panel
from tests.commands import ROOT, part, ptan2, run_script, sample
from tests.dials import DIAL
from tests.run import tiny
from tests.toys import plain


class ScoredByBias(Run):
    finals = 0

    def score(self, net, seed, final):
        self.finals += final
        if final:
            self.figures["twice"] = 2 * net.bias[0].item()
        return [net.bias[0].item()]


@pytest.mark.parametrize(
    ("at_6", "at_12", "best", "finals"), [(5.0, 3.0, 5.0, 2), (3.0, 5.0, 5.0, 1)]
)
def test_the_last_policy_is_scored_too_unless_it_is_the_best(at_6, at_12, best, finals, tmp_path):
    with ScoredByBias.from_settings(tiny.Config, env=DIAL, out=tmp_path) as run:
        batches, source, net = tiny.pieces(run)
        for _ in run.loop(batches, source, net):
            nn.init.constant_(net.bias, at_6 if run.updates <= 6 else at_12)
    result = run.finish()
    assert (result["eval_mean"], result["last_eval_mean"], run.finals) == (best, at_12, finals)
    assert (result["figures"], result["last_figures"]) == ({"twice": 10}, {"twice": 2 * at_12})
    assert checkpoint.read(tmp_path / "policy.ptan2")["weights"]["bias"][0] == best
    assert (result["protocol"], result["versions"]["gymnasium"]) == (
        "default",
        gymnasium.__version__,
    )


def test_no_stop_early_uses_the_whole_budget_and_can_be_given_to_a_resume(tmp_path):
    assert tiny.by_flags(DIAL, "--pass-mark", 1, "--out", tmp_path)["steps"] == 6
    result = tiny.by_flags("--resume", tmp_path, "--no-stop-early")
    assert (result["steps"], result["passed"]) == (12, True)


def fill(net, value):
    for weight in net.parameters():
        nn.init.constant_(weight, value)


def actor_and_critic(out, n_envs=1, **settings):
    """Returns what the actor, the critic and its target hold at the first update."""
    with ScoredByBias.from_settings(tiny.Config, env=DIAL, out=out, **settings) as run:
        batches, source, actor = tiny.pieces(run)
        critic = nn.ModuleList([nn.Linear(2, 1), nets.RewardNormalizer(n_envs)])
        target, seen = agent.TargetNet(critic), []
        for _ in run.loop(batches, source, actor, critic=critic, target=target):
            seen += [one.bias[0].item() for one in (actor, critic[0], target.target_model[0])]
            fill(actor, 20 - run.updates)
            fill(critic, run.updates)
    return seen[:3]


def test_init_from_takes_the_best_policy_and_the_latest_critic_only_at_the_start(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    actor_and_critic(first)
    assert actor_and_critic(second, n_envs=3, init_from=first, steps=4) == [20 - 6, 12, 12]
    first.rename(tmp_path / "moved")
    assert actor_and_critic(second, n_envs=3, resume=second, steps=5) == [20 - 4, 4, 12]


def test_a_patch_encoder_that_the_script_made_starts_with_the_saved_background(tmp_path):
    def background_after_a_run(shade, **settings):
        encoder = nets.PatchEncoder((1, 25, 25))
        encoder.background.fill_(shade)
        with ScoredByBias.from_settings(tiny.Config, env=DIAL, steps=2, **settings) as run:
            list(run.loop(*tiny.pieces(run), encoder=encoder))
        return encoder.background.unique().tolist()

    assert background_after_a_run(7, out=tmp_path / "a") == [7]
    assert background_after_a_run(9, out=tmp_path / "b", init_from=tmp_path / "a") == [7]


def test_a_sample_starts_from_what_the_command_learned(tmp_path):
    flags = "--steps 8 --eval-episodes 1 --no-progress --out"
    run_script(sample("rainbow/01"), flags, tmp_path / "a")
    run_script(sample("rainbow/01"), "--seed 1 --init-from", tmp_path / "a", flags, tmp_path / "b")
    weights = plain(dict(part(tmp_path / "a", "net")))
    assert plain(dict(part(tmp_path / "b", "net"))) == weights
    assert plain(dict(part(tmp_path / "b", "target"))) == weights


def test_weights_that_do_not_fit_are_refused_before_there_is_a_folder(tmp_path):
    tiny.by_settings(env=DIAL, out=tmp_path / "a")
    with pytest.raises(InputError, match=r"does not fit this run's.*Its observations"):
        tiny.by_settings(init_from=tmp_path / "a", out=tmp_path / "b")
    with pytest.raises(InputError, match="is not a run folder"):
        tiny.by_settings(init_from=tmp_path, out=tmp_path / "b")
    assert not (tmp_path / "b").exists()


def test_a_buffer_that_cannot_fit_brings_no_advice_to_resume(tmp_path, capsys):
    flags = ("--agent dqn --no-progress --replay-size 100000000 --env-kwargs", '{"size":5000}')
    with pytest.raises(SystemExit, match="2"):
        ptan2("train", DIAL, *flags, "--out", tmp_path)
    printed = capsys.readouterr().err
    assert "Start anew with that or less" in printed
    assert "--resume" not in printed


@pytest.mark.parametrize("name", ["dueling+memory", "pqn", "ppo", "sac", "td3"])
def test_every_recipe_fine_tunes_as_the_agent_that_it_starts_from(name, tmp_path):
    env = "Pendulum-v1" if name in ("sac", "td3") else "CartPole-v1"
    tiny_run = dict(env_kwargs={"max_episode_steps": 5}, steps=8, eval_episodes=1, progress=False)
    train(env, agent=name, out=tmp_path / "a", **tiny_run)
    train(env, init_from=tmp_path / "a", out=tmp_path / "b", seed=1, lr=1e-12, **tiny_run)
    first, second = (load_policy(tmp_path / run).net.parameters() for run in "ab")
    torch.testing.assert_close(list(second), list(first))


def test_fine_tuning_keeps_the_policy_on_its_own_range_of_returns(tmp_path):
    tiny_run = dict(hidden=8, steps=4, eval_episodes=1, progress=False)
    train("CartPole-v1", v_min=0, v_max=1, out=tmp_path / "a", **tiny_run)
    train(
        "CartPole-v1", v_min=-5, v_max=5, init_from=tmp_path / "a", out=tmp_path / "b", **tiny_run
    )
    states = torch.randn(20, 4)
    first, second = (load_policy(tmp_path / run).net(states) for run in "ab")
    torch.testing.assert_close(second, 10 * first - 5)


def test_fine_tuning_keeps_the_scale_of_rewards_that_the_values_were_learned_on(tmp_path):
    tiny_run = dict(hidden=8, n_envs=2, rollout=4, eval_episodes=1, progress=False)
    train("CartPole-v1", "pqn", steps=24, out=tmp_path / "a", **tiny_run)
    train("CartPole-v1", steps=8, init_from=tmp_path / "a", out=tmp_path / "b", **tiny_run)
    assert part(tmp_path / "b", "scaler")["count"] == 3 + 1  # Rollouts.


def test_weights_of_the_first_release_keep_the_inputs_that_they_learned_on(tmp_path):
    old = ROOT / "tests/fixtures/inputs-v1/dqn"
    shape = "--hidden 2 --stream-layers 0 --no-noisy-encoder"
    flags = "--steps 4 --eval-episodes 1 --no-progress --out"
    ptan2("train boards/Panel-v0", shape, "--init-from", old, flags, tmp_path)
    states = {
        name: torch.as_tensor(value)[None] for name, value in Panel().reset(seed=0)[0].items()
    }
    torch.testing.assert_close(load_policy(tmp_path).net(states), load_policy(old).net(states))
    assert read_config(tmp_path)["inputs"] == "dtype"
