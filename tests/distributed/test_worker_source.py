"""fixtures/a3c-v1 was made by release 0.1.0, with its samples/actor_critic/02_a3c.py.

The checkpoint is from `--hidden 8 --n-envs 2 --seed 1 --steps 320`. The weights are those that the
same release reached when it resumed from there to step 640.
"""

from itertools import islice

import pytest
import torch
from torch import nn

from ptan2 import agent, checkpoint, envs, losses, nets, optim, returns
from ptan2.collect import RolloutSource
from ptan2.distributed import WorkerSource
from tests.commands import ROOT
from tests.toys import Always, Toy

FIXTURE = ROOT / "tests/fixtures/a3c-v1"


def test_results_come_in_turn_as_tensors_of_their_own_and_survive_a_checkpoint(tmp_path):
    def make_source(local, seed):
        return RolloutSource(Toy(), Always(), 0.5, 4, env_seed=seed)

    def work(local, rollout):  # Autograd returns one expanded tensor for both parameters.
        loss = rollout.rewards.sum() * (local[0] + local[1]).square().sum().detach()
        loss = loss * (local[0] + local[1]).sum()
        return torch.autograd.grad(loss, list(local)), {"loss": loss, "rows": len(rollout)}

    net, seen = nn.ParameterList([torch.ones(2), torch.zeros(2)]), []

    def learn(source):
        for gradients, extras in islice(source, 2):
            gradients[0].zero_()
            seen.append((gradients[1].tolist(), extras["loss"].item(), extras["rows"]))
            assert not extras["loss"].requires_grad
            net[0].data += 1

    with WorkerSource(make_source, net, work, workers=2) as source:
        learn(source)
        checkpoint.write(tmp_path / "source", source.state_dict())
        with pytest.warns(UserWarning, match="open episodes restart"):
            source.load_state_dict(checkpoint.read(tmp_path / "source"))
        learn(source)
    # With weights of w, each gradient is 10 * 2w² and the loss is that times 2w.
    assert seen == [([20 * w**2] * 2, 40 * w**3, 4) for w in (1, 1, 2, 3)]
    assert (source.env_steps, source.pop_rewards_steps()) == (16, [(10, 4)] * 4)


def test_a_checkpoint_of_0_1_0s_a3c_resumes_to_the_same_weights():
    def make_source(local, seed):
        games, player = envs.make_many("CartPole-v1", 2), agent.DistributionAgent(local)
        return RolloutSource(games, player, 0.99, 16, env_seed=seed)

    def loss_of(local, rollout):
        steps = returns.estimate(rollout, local.value, 0.95)
        policy, values = local.both(steps.states)
        log_probs = policy.log_prob(steps.actions)
        policy_loss = losses.policy_gradient(log_probs, steps.advantages).mean()
        value_loss = losses.squared(steps.returns - values).mean()
        entropy = losses.entropy(policy).mean()
        return policy_loss + 0.5 * value_loss - 0.01 * entropy

    def work(local, rollout):
        loss = loss_of(local, rollout)
        return torch.autograd.grad(loss, list(local.parameters())), loss

    saved = checkpoint.read(FIXTURE / "checkpoint.ptan2")["parts"]
    space = envs.make("CartPole-v1").observation_space
    first, second = (nets.encoder_for(space, (8,), tanh=True) for _ in range(2))
    actor = nn.Sequential(first.second, nets.DiscretePolicy(8, 2))
    net = nets.ActorCritic(first.first, actor, nn.Sequential(second.second, nn.Linear(8, 1)))
    optimizer = torch.optim.Adam(net.parameters(), fused=True)
    with WorkerSource(make_source, net, work, workers=2) as source:
        for name, part in dict(net=net, optimizer=optimizer, source=source).items():
            part.load_state_dict(saved[name])
        for gradients, _ in islice(source, 10):
            for weight, gradient in zip(net.parameters(), gradients, strict=True):
                weight.grad = gradient
            optim.clip_gradient(net.parameters(), 0.5)
            optimizer.step()
    assert source.env_steps == 640
    # Another CPU may round differently from the one that made the fixture.
    expected = checkpoint.read(FIXTURE / "weights-at-640.ptan2")
    torch.testing.assert_close(net.state_dict(), expected)
