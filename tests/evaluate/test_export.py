"""Exported files are run here as their users would, and held to values from elsewhere."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from ptan2 import checkpoint, masks, nets
from ptan2._util import _nest
from ptan2.errors import InputError
from ptan2.evaluate import Policy, export_policy, load_policy
from tests.boards import Panel
from tests.commands import ROOT, ptan2

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

FIXTURES = ROOT / "tests/fixtures"
VECTOR, THREE = spaces.Box(-5, 5, (3,)), spaces.Discrete(3)
FORMATS = pytest.mark.parametrize("suffix", [".pt2", ".onnx"])
# Converting to ONNX takes seconds, so the long table does that only among the slow tests.
SLOW_ONNX = pytest.mark.parametrize(
    "suffix", [".pt2", pytest.param(".onnx", marks=pytest.mark.slow)]
)


def opened(path):
    """A function from nests of arrays to a list of arrays."""
    if path.suffix == ".pt2":
        module = torch.export.load(path).module()
        return lambda *inputs: [
            x.numpy() for x in _nest.leaves(module(*_nest.map_leaves(torch.tensor, inputs)))
        ]
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names = [value.name for value in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, _nest.leaves(inputs), strict=True)))


def exported(net, observations, actions, path):
    Policy(net, observation_space=observations, action_space=actions).save(path.with_name("saved"))
    return opened(export_policy(load_policy(path.with_name("saved")), path).path)


def linear(weight):
    layer = nn.Linear(*np.shape(weight)[::-1], bias=False)
    layer.load_state_dict({"weight": torch.tensor(weight, dtype=torch.float32)})
    return layer


def on(space, make_head):
    return nn.Sequential(nets.encoder_for(space, (8,), layer_norm=True), make_head())


def dueling(atoms=1):
    return nets.Dueling(nets.NoisyLinear(8, atoms), nets.NoisyLinear(8, 3 * atoms))


def patches(space, **options):
    encoder = nets.PatchEncoder(space.shape, patch=3, block=2, **options)
    encoder.fit_background(np.stack([space.sample() for _ in range(3)]))
    return nn.Sequential(nets.encoder_for(space, (8,), pixels=encoder), nn.Linear(8, 3))


def normalised(space, head):
    net = nets.ActorCritic.from_encoder(nets.encoder_for(space, (8,)), head, nn.Linear(8, 1), True)
    net.track_states(3 + torch.randn(20, *space.shape) / 2)
    return net


SCREEN = spaces.Box(0, 255, (2, 10, 11), np.uint8)
NESTED = spaces.Dict(
    b=spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiBinary(2)]),
    a=spaces.MultiDiscrete([2, 4]),
    image=spaces.Box(0, 255, (40, 36, 3), np.uint8),
    flags=spaces.Box(0, 1, (3, 3, 2), bool),
)
CARDS = spaces.Tuple([spaces.Discrete(32), spaces.Discrete(2)])
WIDE = spaces.Box(-np.finfo(np.float64).max, np.inf, (3,), np.float64)
TORQUES = spaces.Box(np.float32([[0.2, -7]]), np.float32([[0.8, 9]]))
DOUBLES = spaces.Box(0.1, 0.3, (2,), np.float64)


def bounded(head, space):
    return head(8, space.low, space.high)


KINDS = {
    "rainbow": (VECTOR, THREE, lambda s: nets.Categorical(on(s, lambda: dueling(5)), 5, -1, 3)),
    "quantiles": (THREE, THREE, lambda s: nets.Quantiles(on(s, lambda: nn.Linear(8, 12)), 4)),
    "iqn": (
        CARDS,
        THREE,
        lambda s: nets.ImplicitQuantiles(nets.encoder_for(s, (8,)), 8, dueling()),
    ),
    "tuple as a vector": (CARDS, THREE, lambda s: nn.Sequential(AsFloats(), nn.Linear(2, 3))),
    "nested": (NESTED, spaces.Discrete(3, start=-1), lambda s: on(s, dueling)),
    "patches": (SCREEN, THREE, patches),
    "softmax": (WIDE, THREE, lambda s: normalised(s, nets.DiscretePolicy(8, 3))),
    "gaussian": (WIDE, DOUBLES, lambda s: normalised(s, bounded(nets.GaussianPolicy, DOUBLES))),
    "sac": (VECTOR, TORQUES, lambda s: on(s, lambda: bounded(nets.SquashedPolicy, TORQUES))),
    "td3": (VECTOR, TORQUES, lambda s: on(s, lambda: bounded(nets.DeterministicPolicy, TORQUES))),
    "whole numbers": (VECTOR, spaces.Box(-2, 2, (3,), np.int32), lambda s: nn.Linear(3, 3)),
    "several choices": (
        VECTOR,
        spaces.MultiDiscrete([3, 3], np.int8, start=[1, -4]),
        lambda s: nn.Sequential(nn.Linear(3, 6), nn.Unflatten(1, (3, 2))),
    ),
}


class AsFloats(nets.Layer):
    def forward(self, x):
        return x.view(x.shape[0], -1).float() - 8


@SLOW_ONNX
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_policy_acts_as_it_did(kind, suffix, tmp_path):
    observations, actions, make = KINDS[kind]
    net = make(observations)
    for weight in net.parameters():  # A new policy's are so faint that it hardly looks.
        nn.init.normal_(weight, std=min(1, 2 / weight.shape[-1] ** 0.5))
    run = exported(net, observations, actions, tmp_path / f"p{suffix}")
    policy = Policy(net, action_space=actions)
    sampled = spaces.Box(-3, 3, (3,), np.float64) if observations is WIDE else observations
    sampled.seed(0)
    for size in (1, 2, 37):
        rows = [sampled.sample() for _ in range(size)]
        (got,) = run(_nest.stack(rows))
        assert got.dtype == actions.dtype
        assert all(action in actions for action in got)
        np.testing.assert_allclose(got, [policy(row) for row in rows], atol=1e-4)


@FORMATS
def test_normalisation_and_bounds_are_inside(suffix, tmp_path):
    normalizer = nets.Normalizer(1)
    normalizer.update(torch.tensor([[8.0], [12.0]]))  # The mean is 10, and the deviation 2.
    net = nn.Sequential(normalizer, linear([[1]]))
    observations, actions = spaces.Box(-np.inf, np.inf, (1,), np.float64), spaces.Box(-1, 3, (1,))
    run = exported(net, observations, actions, tmp_path / f"p{suffix}")
    (got,) = run(np.float64([[0], [11], [14], [100]]))
    np.testing.assert_allclose(got, [[-1], [0.5], [2], [3]], atol=1e-6)
    if suffix == ".pt2":
        assert run(np.float32([[11]]))[0] == pytest.approx(0.5)


@FORMATS
def test_a_mask_is_an_input(suffix, tmp_path):
    observations = spaces.Dict(observation=VECTOR, action_mask=spaces.MultiBinary(3))
    net, actions = masks.Masked(linear(np.eye(3))), spaces.Discrete(3, start=10)
    run = exported(net, observations, actions, tmp_path / f"p{suffix}")
    scores, mask = np.float32([[3, 1, 2]] * 3), np.int8([[1, 1, 1], [0, 1, 1], [0, 1, 0]])
    assert run(scores, mask)[0].tolist() == [10, 12, 11]


def test_a_mask_that_the_net_does_not_honour_is_a_part_of_the_observation(tmp_path):
    observations = spaces.Dict(observation=VECTOR, action_mask=spaces.MultiBinary(3))
    policy = Policy(nets.encoder_for(observations, (3,)), observation_space=observations)
    written = export_policy(policy, tmp_path / "p.pt2")
    assert set(written.inputs) == {"observation.observation", "observation.action_mask"}
    assert written.notes == []


def test_a_tuple_of_numbers_may_mix_dtypes(tmp_path):
    observations = spaces.Tuple([THREE, spaces.Box(-5, 5, (), np.float64)])
    net = nn.Sequential(nets.encoder_for(observations, ()), linear([[0, 10, 20, 1]]))
    run = exported(net, observations, spaces.Box(-30, 30, (1,)), tmp_path / "p.onnx")
    assert run((np.int64([2, 1]), np.float64([0.5, -3])))[0].tolist() == [[20.5], [7]]


@FORMATS
def test_a_memory_goes_out_and_comes_back_in(suffix, tmp_path):
    net = nets.Recurrent(nets.encoder_for(VECTOR, (8,)), 4, nn.Linear(4, 3))
    run = exported(net, VECTOR, THREE, tmp_path / f"p{suffix}")
    episode = 5 * torch.randn(6, 3)
    with torch.no_grad():
        memories = net.gru(net.encoder(episode))[0]
    memory = np.zeros((1, 4), np.float32)
    for observation, expected in zip(episode, memories, strict=True):
        action, memory = run(observation[None].numpy(), memory)
        np.testing.assert_allclose(memory[0], expected, atol=1e-5)
        assert action[0] == net.head(expected).argmax()


def favouring(head, *biases):
    """Its parts have these biases, and do not look at the features."""
    layers = [
        layer for layer in head.modules() if type(layer) is nn.Linear and layer.bias is not None
    ]
    for layer, bias in zip(layers, biases, strict=True):
        layer.load_state_dict({"weight": 0 * layer.weight, "bias": torch.tensor(bias).float()})
    return head


@FORMATS
def test_compound_actions_come_in_the_envs_own_space(suffix, tmp_path):
    actions = spaces.Dict(
        gear=spaces.Discrete(3, start=-1),
        rest=spaces.Tuple([spaces.MultiBinary(2), spaces.Box(0.1, 0.3, (2,), np.float64)]),
    )
    head = favouring(nets.policy_for(actions, 3, compound=True), [1, 0, 0], [0, 1, 1, 0], [0, 9])
    run = exported(head, VECTOR, actions, tmp_path / f"p{suffix}")
    gear, switches, levers = run(np.zeros((1, 3), np.float32))
    assert (gear.tolist(), switches.tolist()) == ([-1], [[1, 0]])
    np.testing.assert_allclose(levers, [[0.2, 0.3]], atol=1e-6)
    assert {"gear": gear[0], "rest": (switches[0], levers[0])} in actions
    played = load_policy(tmp_path / "saved")(np.zeros(3, np.float32))
    assert played in actions
    assert (played["gear"], played["rest"][0].tolist()) == (-1, [1, 0])


@pytest.mark.parametrize("trained_from", [[0, 0], [1, -4]])
def test_the_start_of_a_multi_discrete_space_is_added_once(trained_from, tmp_path):
    actions = spaces.MultiDiscrete([3, 2], start=[1, -4])
    head = favouring(nets.MultiDiscretePolicy(3, [3, 2], trained_from), [0, 0, 1, 0, 1])
    run = exported(head, VECTOR, actions, tmp_path / "p.pt2")
    assert run(np.zeros((1, 3), np.float32))[0].tolist() == [[3, -3]]
    policy, states = load_policy(tmp_path / "saved"), [np.zeros(3, np.float32)]
    assert policy(states[0]).tolist() == [3, -3]
    assert policy.agent_for(spaces.MultiDiscrete([3, 2]))(states, [None])[0].tolist() == [[2, 1]]


@FORMATS
def test_masks_and_a_memory_go_together(suffix, tmp_path):
    observations = spaces.Dict(observation=CARDS, action_mask=spaces.MultiBinary(5))
    actions = spaces.MultiDiscrete([3, 2])
    actor = favouring(nets.policy_for(actions, 4, compound=True), [3, 1, 2, 0, 1])
    head = nets.ActorCritic(nn.Identity(), masks.Masked(actor), nn.Linear(4, 1))
    net = nets.RecurrentActorCritic(nets.encoder_for(CARDS, (8,), normalize=True), 4, head)
    run = exported(net, observations, actions, tmp_path / f"p{suffix}")
    cards, mask = (np.int64([7, 7]), np.int64([1, 1])), np.int8([[1] * 5, [0, 1, 1, 1, 0]])
    action, memory = run(cards, mask, np.zeros((2, 4), np.float32))
    assert action.tolist() == [[0, 1], [2, 0]]
    expected = net.gru(net.encoder(torch.tensor([[7, 1]])))[0].detach()
    np.testing.assert_allclose(memory, expected.expand(2, 4), atol=1e-5)


@SLOW_ONNX
def test_text_goes_in_as_bytes_of_any_width(suffix, tmp_path):
    observations = spaces.Dict(mission=spaces.Text(20), view=spaces.Box(0, 9, (3, 3, 2), np.uint8))
    net = nets.encoder_for(observations, (2,), tanh=True, text=True, normalize=True)
    run = exported(net, observations, spaces.Box(-1, 1, (2,)), tmp_path / f"p{suffix}")
    board = observations["view"].sample()[None]
    for mission in ("go", "öffne die Tür"):
        text = np.frombuffer(mission.encode(), np.uint8)[None]
        expected = net({"view": torch.tensor(board), "mission": [mission]}).detach()
        np.testing.assert_allclose(run({"mission": text, "view": board})[0], expected, atol=1e-5)


@SLOW_ONNX
def test_a_bfloat16_patch_encoder_is_exported_in_float32(suffix, tmp_path):
    net, plain = patches(SCREEN, bfloat16=True), patches(SCREEN)
    plain.load_state_dict(net.state_dict())
    screens = np.stack([SCREEN.sample() for _ in range(20)])
    (got,) = exported(net, SCREEN, THREE, tmp_path / f"p{suffix}")(screens)
    assert got.tolist() == plain(torch.from_numpy(screens)).argmax(1).tolist()


@pytest.mark.parametrize("name", ["dqn", "sac"])
def test_a_policy_of_release_0_1_0_gives_what_it_gave_then(name, tmp_path):
    ptan2("export", FIXTURES / "inputs-v1" / name, "--out", tmp_path / "p.pt2")
    then = checkpoint.read(FIXTURES / "inputs-v1/expected.ptan2")[name]["output"]
    (env := Panel()).column = 1
    backwards = dict(reversed(env.observe().items()))
    (got,) = opened(tmp_path / "p.pt2")(_nest.stack([backwards]))
    np.testing.assert_allclose(got, then.argmax(1) if name == "dqn" else then, atol=1e-5)


def test_a_file_without_spaces_takes_the_offset_of_its_envs_actions(tmp_path):
    policy = Policy(nets.encoder_for(THREE, ()), {"env_id": "boards/Echo-v0"})
    run = opened(export_policy(policy, tmp_path / "p.pt2").path)
    assert run(np.arange(3))[0].tolist() == [1, 2, 3]


WITHOUT_PTAN2 = """
import sys
sys.modules["ptan2"] = sys.modules["gymnasium"] = None
import numpy, onnxruntime
observations = numpy.load("observations.npy")
session = onnxruntime.InferenceSession("p.onnx")
print(session.run(["action"], {"observation": observations})[0].tolist(), "torch" in sys.modules)
import torch
print(torch.export.load("p.pt2").module()(torch.from_numpy(observations)).tolist(), False)
"""


def test_both_files_run_in_a_process_that_cannot_import_ptan2(tmp_path, capsys):
    for name in ("p.pt2", "p.onnx"):
        ptan2("export", FIXTURES / "run-v1", "--out", tmp_path / name)
        assert capsys.readouterr().out.splitlines()[1:] == [
            "Inputs:",
            "  observation  float32 [batch, 4]",
            "Outputs:",
            "  action       int64 [batch]",
        ]
    observations = 3 * np.random.randn(50, 4).astype(np.float32)
    np.save(tmp_path / "observations.npy", observations)
    expected = list(map(load_policy(FIXTURES / "run-v1"), observations))
    assert set(expected) == {0, 1}
    done = subprocess.run(
        [sys.executable, "-I", "-c", WITHOUT_PTAN2], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == [f"{expected} False"] * 2, done.stderr


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Counting(nn.Module):
    def forward(self, x):
        return x.view(len(x), -1)


class Drifting(nn.Module):
    """Tracing fixes the count at what it was."""

    def __init__(self):
        super().__init__()
        self.calls = iter(range(1000))

    def forward(self, x):
        return x.roll(next(self.calls), dims=1)


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (Branching, "cannot trace this net"),
        (Counting, r"len\(x\) would fix"),
        (Drifting, "differ from the policy"),
    ],
)
def test_a_net_that_cannot_be_exported_leaves_the_old_file(layer, cause, tmp_path):
    (path := tmp_path / "p.pt2").write_text("old")
    with pytest.raises(InputError, match=cause):
        export_policy(Policy(layer(), observation_space=VECTOR), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("p.pt2", "old")]


def test_scores_that_rounding_could_swap_do_not_fail_the_check(tmp_path):
    """Every action is all but sure of the highest return, as happens in a solved task."""
    body = nn.Linear(3, 3 * 51)
    body.bias.data.view(3, 51)[:, -1] = 20
    run = exported(nets.Categorical(body, 51, 0, 100), VECTOR, THREE, tmp_path / "p.onnx")
    assert run(np.zeros((1, 3), np.float32))[0][0] in THREE


def test_an_action_that_rests_on_a_bound_of_zero_does_not_fail_the_check(tmp_path):
    """It is the difference of two large numbers, which ONNX rounds otherwise than torch."""
    orders = spaces.Box(0, 1000, (1,))
    head = nets.DeterministicPolicy(3, orders.low, orders.high)
    head.mean.load_state_dict({"weight": torch.full((1, 3), 0.1), "bias": torch.tensor([-7.0])})
    run = exported(head, VECTOR, orders, tmp_path / "p.onnx")
    assert run(np.zeros((1, 3), np.float32))[0].item() == pytest.approx(0.00083, abs=2e-4)


@pytest.mark.parametrize(
    ("policy", "name", "cause"),
    [
        ({"observation_space": VECTOR}, "p.pt", r"must end in \.pt2 or \.onnx"),
        ({}, "p.pt2", "Set its observation_space"),
        ({"observation_space": spaces.Sequence(THREE)}, "p.pt2", "takes only arrays and text"),
    ],
)
def test_what_cannot_be_done_is_named(policy, name, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        export_policy(Policy(nn.Linear(3, 3), **policy), tmp_path / name)


@pytest.mark.parametrize("module", ["onnx", "onnxscript", "onnxruntime"])
def test_onnx_without_its_extra_names_the_install_command(module, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SystemExit):
        ptan2("export", FIXTURES / "run-v1", "--out", tmp_path / "p.onnx")
    assert capsys.readouterr().err.endswith('pip install "ptan2[export]"\n')
