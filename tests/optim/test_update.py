"""A compiled update is held to its eager twin.

On a CPU most tests run the captured graph as it is. Those with `real_builds` build the C++.
"""

import gc
import random
import subprocess
import sys
import warnings
import weakref
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Normal
from torch.optim import SGD, Adam, AdamW, RMSprop, lr_scheduler
from torch.torch_version import TorchVersion
from torch.utils._python_dispatch import TorchDispatchMode

from ptan2 import agent, checkpoint, losses, nets, replay
from ptan2.errors import InputError
from ptan2.optim import Update, _compiled
from ptan2.records import Batch, ExperienceFirstLast
from tests.optim.builds import count_builds

pytestmark = pytest.mark.filterwarnings("error:The update runs uncompiled")

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
)
on_each_device = pytest.mark.parametrize("device", ["cpu", CUDA])


@pytest.fixture
def builds(monkeypatch):
    return count_builds(monkeypatch)


@pytest.fixture
def real_builds(monkeypatch):
    return count_builds(monkeypatch, cpp=True)


def learner(compile, device="cpu", optimizer=Adam, layers=(), **options):
    """A DQN, with a head that no loss reaches."""
    torch.manual_seed(0)
    it = SimpleNamespace(device=device, scale=1.0, bonus=torch.zeros((), device=device), size=8)
    it.net = nn.Sequential(nn.Linear(3, 6), *(make() for make in layers), nn.Linear(6, 2))
    it.net.to(device)
    it.idle, it.target = nn.Linear(1, 1).to(device), agent.TargetNet(it.net)
    first, *rest = it.net.parameters()
    groups = [{"params": [first], "lr": 0.02}, {"params": [*rest, *it.idle.parameters()]}]
    it.optimizer = optimizer(groups, lr=0.01)

    def loss_of(batch):
        next_q = it.target.target_model(batch.next_states)
        targets = losses.q_target(batch.rewards + it.bonus, batch.discounts, next_q)
        errors = losses.td_error(it.net(batch.states["x"]), batch.actions, targets)
        return it.scale * losses.huber(errors).mean(), errors.abs()

    it.update = Update(loss_of, it.optimizer, compile=compile, **options)
    return it


def batch_for(it, step):
    generator = torch.Generator().manual_seed(step)
    x, y = torch.randn(2, it.size, 3, generator=generator).to(it.device)
    ones, actions = torch.ones_like(x[:, 0]), (y[:, 0] > 0).long()
    return Batch({"x": x}, actions, x[:, 1], 0.9 * ones, y, ones, np.arange(it.size), {})


def check_twins(change=lambda it, step: None, steps=9, tolerance=1e-5, **options):
    """Train both alike, compare all that can be seen, and return the compiled one."""
    seen = []
    for compile in (False, True):
        it, results = learner(compile, **options), []
        for step in range(steps):
            change(it, step)
            results.append(it.update(batch_for(it, step)))
        gradients = [weight.grad for weight in it.net.parameters()]
        states = it.optimizer.state_dict()["state"]
        seen.append((results, it.net.state_dict(), it.idle.state_dict(), gradients, states))
    torch.testing.assert_close(*seen, atol=tolerance, rtol=10 * tolerance, check_device=False)
    return it


def runs(builds):
    """How many updates each build has made."""
    return [build.runs for build in builds]


def test_uncompiled_it_is_exactly_the_usual_lines():
    ours, usual = learner(False, grad_clip=0.1), learner(False)
    for step in range(5):
        loss, errors = ours.update(batch_for(ours, step))
        expected, _ = usual.update._loss_function(batch_for(usual, step))
        usual.optimizer.zero_grad()
        expected.backward()
        nn.utils.clip_grad_norm_(usual.net.parameters(), 0.1)
        usual.optimizer.step()
    assert (loss.item(), loss.requires_grad, errors.requires_grad) == (
        expected.item(),
        False,
        False,
    )
    assert all(map(torch.equal, ours.net.parameters(), usual.net.parameters()))


def test_only_the_optimizers_weights_get_a_gradient():
    actor, critic = nn.Linear(1, 1), nn.Linear(1, 1)
    Update(lambda: critic(actor(torch.ones(1))).sum(), SGD(actor.parameters()))()
    assert (actor.bias.grad.item(), critic.weight.grad) == (critic.weight.item(), None)


def test_a_loss_for_each_sample_is_refused():
    net = nn.Linear(1, 1)
    with pytest.raises(InputError, match=r"one number, not \[5, 1\]"):
        Update(net, SGD(net.parameters()))(torch.ones(5, 1))


@on_each_device
@pytest.mark.parametrize(
    "optimizer",
    [
        partial(Adam, fused=True),
        partial(Adam, weight_decay=0.1, amsgrad=True, maximize=True),
        partial(AdamW, weight_decay=0.5),
        partial(RMSprop, momentum=0.5),
        partial(SGD, momentum=0.9),
    ],
)
def test_each_optimizer_follows_rates_target_copies_and_tensors_written_in_place(
    device, optimizer, builds
):
    def change(it, step):
        it.optimizer.param_groups[1]["lr"] = 0.01 / (1 + step)
        it.bonus.fill_(step)
        if step == 7:
            it.target.sync()
            it.net.load_state_dict({k: v / 2 for k, v in it.net.state_dict().items()})

    it = check_twins(change, device=device, optimizer=optimizer, grad_clip=0.5)
    assert runs(builds) == [8]
    assert it.optimizer.param_groups[0]["lr"] == 0.02


@on_each_device
@pytest.mark.parametrize(
    "scheduler",
    [
        partial(lr_scheduler.ExponentialLR, gamma=0.7),
        partial(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=20),  # It moves β too.
    ],
)
def test_torchs_schedulers_work(device, scheduler, builds):
    def change(it, step):
        if step:
            it.scheduler.step()
        else:
            it.scheduler = scheduler(it.optimizer)

    check_twins(change, device=device)
    assert runs(builds) == [8]


@on_each_device
def test_noise_is_new_at_each_call_and_batch_norm_keeps_its_statistics(device, builds):
    layers = [partial(nn.BatchNorm1d, 6), partial(nets.NoisyLinear, 6, 6), nn.Dropout]
    check_twins(device=device, layers=layers, optimizer=SGD)
    assert runs(builds) == [8]


def load_optimizer(it):
    state = it.optimizer.state_dict()
    state["state"] = {i: {k: v * 2 for k, v in own.items()} for i, own in state["state"].items()}
    it.optimizer.load_state_dict(state)


CHANGES = {
    "number": lambda it: setattr(it, "scale", -2.0),
    "replaced tensor": lambda it: setattr(it, "bonus", it.bonus + 3),
    "replaced data": lambda it: setattr(it.net[0].weight, "data", it.net[0].weight.data * 2),
    "mode": lambda it: it.net.eval(),
    "held noise": lambda it: nets.hold_noise(it.net, seed=1),
    "frozen layer": lambda it: it.net[0].requires_grad_(False),
    "hook": lambda it: it.net.register_forward_hook(lambda net, x, y: -y),
    "step hook": lambda it: it.optimizer.register_step_post_hook(lambda *_: it.bonus.add_(1)),
    "batch size": lambda it: setattr(it, "size", 5),
    "loaded optimizer": load_optimizer,
    "emptied optimizer": lambda it: it.optimizer.state.clear(),
    "weight decay": lambda it: it.optimizer.param_groups[0].update(weight_decay=0.5),
}


@on_each_device
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_holds_from_the_next_call_and_the_update_stays_compiled(device, name, builds):
    check_twins(
        lambda it, step: step == 4 and CHANGES[name](it),
        device=device,
        layers=[partial(nets.NoisyLinear, 6, 6), nn.Dropout],
    )
    assert sum(runs(builds)) == 8


def test_a_layer_that_no_optimizer_holds_may_change_its_shape(builds):
    weight, layer = nn.Parameter(torch.zeros(())), nn.Linear(1, 1)
    update = Update(lambda: weight * layer.bias.numel(), SGD([weight], 1.0), compile=True)
    for size in (1, 1, 1, 4):
        layer.bias.data = torch.zeros(size)
        update()
    assert (weight.item(), runs(builds)) == (-7, [2, 1])


def test_a_layer_that_thaws_starts_its_own_count_of_steps(builds):
    it = check_twins(lambda it, step: it.net[0].requires_grad_(step >= 4))
    assert [it.optimizer.state[layer.weight]["step"] for layer in it.net] == [5, 9]
    assert sum(runs(builds)) == 8


SCALE = 1.0


def in_a_closure():
    scale = 1.0

    def write(value):
        nonlocal scale
        scale = value

    return lambda: scale, write


def in_a_global():
    return lambda: SCALE, lambda value: globals().update(SCALE=value)


def in_an_attribute():
    it = SimpleNamespace(scale=1.0)
    return lambda: it.scale, partial(setattr, it, "scale")


def in_a_class():
    class Settings:
        scale = 1.0

    it = Settings()
    return lambda: it.scale, partial(setattr, Settings, "scale")


def in_a_layer():
    layer = nn.LeakyReLU()
    return lambda: -layer(-torch.ones(())), partial(setattr, layer, "negative_slope")


def in_a_default():
    def read(scale=1.0):
        return scale

    return read, lambda value: setattr(read, "__defaults__", (value,))


def in_a_collection(table):
    return lambda: table[1234], partial(table.__setitem__, 1234)


def in_a_numpy_number():
    it = SimpleNamespace()
    return lambda: it.scale, lambda value: setattr(it, "scale", np.float32(value))


def in_a_buffers_setting():
    buffer = replay.DeviceBuffer(None, 10, 0.5, device="cpu")
    return lambda: 4 * buffer.beta, lambda value: setattr(buffer, "beta", value / 4)


def in_a_buffers_length():
    buffer = replay.ExperienceReplayBuffer(None, 10)

    def write(value):
        while len(buffer) < value:
            buffer.add(ExperienceFirstLast(np.zeros(1), 0, 0.0, None))

    return lambda: len(buffer), write


PLACES = {
    "closure": in_a_closure,
    "global": in_a_global,
    "attribute": in_an_attribute,
    "class": in_a_class,
    "layer": in_a_layer,
    "default argument": in_a_default,
    "long list": lambda: in_a_collection([1.0] * 2000),
    "big dict": lambda: in_a_collection(dict.fromkeys(range(2000), 1.0)),
    "big array": lambda: in_a_collection(np.ones(5000, np.float32)),
    "NumPy number": in_a_numpy_number,
    "buffer's setting": in_a_buffers_setting,
    "buffer's length": in_a_buffers_length,
}


@pytest.mark.parametrize("place", PLACES)
def test_a_python_value_is_never_stale(place, builds):
    read, write = PLACES[place]()
    weight = nn.Parameter(torch.zeros(()))
    update = Update(lambda: weight * read(), SGD([weight], 1.0), compile=True)
    values, gradients = [1.0, 1.0, 1.0, 2.0, 2.0, 3.0], []
    for value in values:
        write(value)
        update()
        gradients.append(weight.grad.item())
    assert (gradients, weight.item()) == (values, -10)
    assert sum(runs(builds)) == 5


@on_each_device
def test_a_function_of_nothing_can_draw_and_write_back(device, builds):
    def train(compile):
        torch.manual_seed(0)
        net, data = nn.Linear(2, 1).to(device), torch.randn(20, 2, device=device)
        priorities = torch.ones(20, device=device)

        def draw_and_learn():
            sums = priorities.cumsum(0)
            slots = torch.searchsorted(sums, sums[-1] * torch.rand(4, device=device))
            errors = net(data[slots]).squeeze(1) - 1
            priorities[slots] = errors.detach().abs()
            return errors.square().mean()

        update = Update(draw_and_learn, Adam(net.parameters(), 0.1), compile=compile)
        for step in range(10):
            data[step] = step / 10
            update()
        return priorities, net.state_dict()

    torch.testing.assert_close(train(True), train(False))
    assert runs(builds) == [9]


@on_each_device
@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("fused", [False, True])
def test_a_channels_last_net_resumes_from_an_uncompiled_checkpoint(
    device, compile, fused, tmp_path, builds
):
    def train(resume):
        torch.manual_seed(0)
        net = nn.Conv2d(3, 4, 2).to(device, memory_format=torch.channels_last)
        optimizer = Adam(net.parameters(), 0.1, fused=fused)
        for compiling in (False, resume and compile):
            update = Update(lambda x: net(x).square().mean(), optimizer, compile=compiling)
            for _ in range(7):
                update(torch.randn(2, 3, 4, 4).to(device))
            if resume:
                saver = checkpoint.Checkpoint(tmp_path / "saved", {"optimizer": optimizer})
                saver.save()
                saver.load()
        return net.state_dict()

    torch.testing.assert_close(train(True), train(False), atol=1e-3, rtol=0)


@on_each_device
def test_a_weight_that_is_a_slice_with_gaps_learns_as_ever(device, builds):
    def train(compile):
        whole = torch.arange(12.0, device=device).view(3, 4)
        weight = nn.Parameter(whole[:, :2])
        update = Update(lambda: (weight - 3.5).square().sum(), Adam([weight], 0.1), compile=compile)
        for _ in range(7):
            update()
        return whole

    torch.testing.assert_close(train(True), train(False))


@on_each_device
def test_under_autocast_what_was_kept_in_float32_stays_so(device, builds):
    net = nn.Linear(1, 1, bias=False).to(device)
    nn.init.constant_(net.weight, 1.001)  # bfloat16 would round it to 1.

    def loss_of(x):
        with torch.autocast(device, enabled=False):
            return net(x).sum()

    update = Update(loss_of, SGD(net.parameters(), 0), compile=True)
    for _ in range(7):
        with torch.autocast(device, torch.bfloat16):
            loss = update(torch.ones(1, 1, device=device))
        assert loss.item() == pytest.approx(1.001)
    assert runs(builds) == [6]


def test_the_optimizer_saves_what_a_plain_adam_does(builds):
    compiled, eager = check_twins().optimizer, learner(False).optimizer
    assert compiled.state_dict()["param_groups"] == eager.state_dict()["param_groups"]


def test_gradients_have_their_weights_layout_and_share_no_memory(builds):
    """Autograd gives both weights one transposed tensor, which a fused SGD would misread."""

    def train(compile):
        first, second = (nn.Parameter(torch.zeros(2, 3)) for _ in range(2))
        optimizer = SGD([first, second], 0.1, fused=True)
        update = Update(
            lambda x: ((first + second).T * x).sum(), optimizer, compile=compile, grad_clip=1.0
        )
        for _ in range(3):
            update(torch.arange(6.0).view(3, 2))
        return first, second

    torch.testing.assert_close(train(True), train(False))


def test_a_batch_may_be_returned_and_earlier_results_stay(builds):
    it = learner(False)

    def loss_of(batch):
        return it.net(batch.next_states).sum(), {"batch": batch, "note": "text"}

    update = Update(loss_of, it.optimizer, compile=True)
    results = [update(batch_for(it, step)) for step in range(4)]
    for step, (loss, more) in enumerate(results):
        assert torch.equal(more["batch"].rewards, batch_for(it, step).rewards)
        assert (more["batch"].indices.tolist(), more["note"]) == (list(range(8)), "text")
        assert not loss.requires_grad


def test_a_number_on_a_schedule_ends_the_compiling_and_is_named(builds):
    with pytest.warns(UserWarning, match=r"keep changing.*\.scale == ") as caught:
        check_twins(lambda it, step: setattr(it, "scale", 1 + step))
    assert (len(caught), runs(builds)) == (1, [1, 1, 1, 1])


def test_ever_new_shapes_end_the_compiling(builds):
    with pytest.warns(UserWarning, match="After 4 builds.*size mismatch"):
        check_twins(lambda it, step: setattr(it, "size", 2 + step))


def train_with(loss_of, compile):
    """All that can be seen after 7 updates with `loss_of(outputs, inputs, history)`."""
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(0)
    net, history, inputs = nn.Linear(2, 1), [], torch.randn(7, 4, 2)
    optimizer = Adam(net.parameters(), 0.1, fused=True)
    update = Update(lambda x: loss_of(net(x), x, history), optimizer, compile=compile)
    for x in inputs:
        update(x)
    return net.state_dict(), optimizer.state_dict()["state"], history, inputs


def count(history, loss):
    history.append(len(history))
    return loss


def fail_midway(y, x, history):
    """It writes to a list and draws a number before it reaches what cannot be captured."""
    loss = count(history, y.sum()) * torch.rand(())
    return loss if loss > 0 else -loss


@pytest.mark.parametrize(
    "loss_of",
    [
        lambda y, x, _: y[x[:, 0] > 0].sum(),
        lambda y, x, _: (y * torch.from_numpy(np.ones(1, "f"))).sum(),
        lambda y, x, _: -Normal(y, 1.0).log_prob(x).sum(),
    ],
)
def test_less_usual_functions_compile_and_learn_as_ever(loss_of, builds):
    torch.testing.assert_close(train_with(loss_of, True), train_with(loss_of, False))
    assert runs(builds) == [6]


@pytest.mark.parametrize(
    ("loss_of", "reason"),
    [
        (lambda y, x, _: y.sum() if y.sum() > 0 else -y.sum(), r"test_update.py:\d+"),
        (lambda y, x, _: y.sum() * np.random.rand(), "torch.compile failed"),
        (lambda y, x, history: count(history, y.sum()), "keep changing"),
        (lambda y, x, _: y.sum() * random.random(), "torch.compile failed"),
        (lambda y, x, _: y.sum() * random.uniform(0, 1), "random numbers from Python"),
        (lambda y, x, _: y.sum() * x[0, 0].item(), "reads a tensor's value"),
        (fail_midway, "torch.compile failed"),
    ],
)
def test_what_cannot_be_compiled_warns_once_and_learns_as_ever(loss_of, reason, builds):
    with pytest.warns(UserWarning, match=reason) as caught:
        torch.testing.assert_close(train_with(loss_of, True), train_with(loss_of, False))
    assert sum("runs uncompiled" in str(warning.message) for warning in caught) == 1


@pytest.mark.filterwarnings("ignore:Dynamo detected")
@pytest.mark.parametrize(
    ("read", "reason"),
    [
        (lambda it: it.generator.uniform(0, 1), "random numbers from Python"),
        (lambda it: it.draw_once(), "cached function"),
        (lambda it: it.layer.scales[0][0], "list in a tuple"),
    ],
)
def test_what_dynamos_guards_would_miss_is_not_compiled(read, reason, builds):
    def train(compile):
        torch.manual_seed(0)
        it = SimpleNamespace(generator=random.Random(0), layer=nn.Identity())
        it.draw_once, it.layer.scales = cache(lambda: torch.rand(())), ([0.0],)
        weight = nn.Parameter(torch.zeros(()))
        update = Update(lambda: weight * read(it), SGD([weight], 1.0), compile=compile)
        for step in range(5):
            it.layer.scales[0][0] = float(step)
            update()
        return weight.item()

    with pytest.warns(UserWarning, match=f"uncompiled, because [^:]*{reason}"):
        assert train(True) == train(False)


def test_a_hook_on_all_modules_is_not_skipped(builds):
    net = nn.Linear(1, 1)
    update = Update(net, SGD(net.parameters()), compile=True)
    for _ in range(3):
        update(torch.ones(1))
    with (
        nn.modules.module.register_module_forward_hook(lambda layer, x, y: -y),
        pytest.warns(UserWarning, match="hook on all modules"),
    ):
        update(torch.ones(1))
    assert net.bias.grad.item() == -1


def test_a_write_to_an_argument_reaches_the_caller(builds):
    net, x = nn.Linear(1, 1), torch.zeros(1)
    update = Update(lambda x: net(x.add_(1)).sum(), SGD(net.parameters()), compile=True)
    for _ in range(3):
        update(x)
    assert (x.item(), runs(builds)) == (3, [2])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
def test_a_scalar_tensor_is_read_anew_and_keeps_what_is_written_to_it(dtype, builds):
    weight = nn.Parameter(torch.zeros(()))
    scale, total = torch.zeros((), dtype=dtype), torch.zeros((), dtype=dtype)

    def loss_of():
        total.add_(scale)
        return weight * scale

    update = Update(loss_of, SGD([weight], 1.0), compile=True)
    for step in range(5):
        scale.fill_(step)
        update()
    assert (weight.item(), total.item(), runs(builds)) == (-10, 10, [4])


def test_a_hook_on_a_gradient_is_not_skipped(builds):
    with pytest.warns(UserWarning, match="hook on its gradient"):
        check_twins(lambda it, step: step == 4 and it.net[0].bias.register_hook(torch.neg))


def test_a_build_that_fails_costs_no_update(builds, monkeypatch):
    def fail(*_):
        raise OSError("The disk is full.")

    def change(it, step):
        if step == 4 and builds:
            monkeypatch.setattr(_compiled, "build", fail)
        it.size = 8 if step < 4 else 5

    with pytest.warns(UserWarning, match="OSError: The disk is full") as caught:
        check_twins(change)
    assert (len(caught), runs(builds)) == (1, [3])


def test_an_update_that_fails_after_it_began_is_not_made_twice(builds, monkeypatch):
    def build(graph, inputs, device):
        def run_and_fail(*tensors):
            graph(*tensors)
            raise RuntimeError("Out of memory.")

        return run_and_fail

    monkeypatch.setattr(_compiled, "build", build)
    it = learner(True)
    it.update(batch_for(it, 0))
    with pytest.raises(RuntimeError, match="Out of memory"):
        it.update(batch_for(it, 1))
    assert it.optimizer.state[it.net[0].weight]["step"] == 2


def test_a_bad_call_raises_its_own_error_and_the_next_is_compiled(builds):
    net = nn.Linear(1, 1)
    update = Update(net, SGD(net.parameters()), compile=True)
    update(torch.ones(1))
    with pytest.raises(InputError, match="one number"):
        update(torch.ones(5, 1))
    update(torch.ones(1))
    assert runs(builds) == [1]


def test_where_torch_will_not_capture_each_call_still_makes_one_update(builds):
    class Mode(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            return function(*args, **(kwargs or {}))

    with Mode(), pytest.warns(UserWarning, match="switched off"):
        check_twins()


def test_many_updates_share_no_limit_and_leave_nothing_behind(builds):
    def train(scale):
        net = nn.Linear(1, 1)
        update = Update(lambda: scale * net.bias.sum(), SGD(net.parameters()), compile=True)
        update()
        update()
        return weakref.ref(net.bias)

    with torch._dynamo.config.patch(recompile_limit=2, accumulated_recompile_limit=2):
        weights = [train(scale) for scale in range(4)]
    assert runs(builds) == [1, 1, 1, 1]
    gc.collect()
    assert [weight() for weight in weights] == [None] * 4


def test_a_cuda_graph_would_copy_only_the_arguments(monkeypatch, builds):
    from torch._dynamo.backends.common import aot_autograd

    copied = []

    def note_copies(graph, inputs):
        fixed = torch._guards.TracingContext.get().fw_metadata.static_input_indices
        copied.extend(list(one.shape) for i, one in enumerate(inputs) if i not in fixed)
        return graph

    backend = aot_autograd(fw_compiler=note_copies, keep_inference_input_mutations=True)
    monkeypatch.setattr(_compiled, "build", lambda graph, inputs, _: backend(graph, inputs))
    net, table = nn.Linear(2, 1), torch.ones(100, 2)
    update = Update(lambda rows: net(table[rows]).sum(), Adam(net.parameters()), compile=True)
    for _ in range(2):
        update(torch.arange(7))
    assert copied == [[7]]


def test_torch_is_left_as_it_was(builds):
    script = """
import sys, torch
from ptan2 import optim
assert "torch._dynamo" not in sys.modules
optim._compiled.build = lambda graph, inputs, device: graph
net = torch.nn.Linear(1, 1)
update = optim.Update(lambda: net.bias.sum(), torch.optim.Adam(net.parameters()), compile=True)
settings = torch._dynamo.config.get_config_copy()
update(), update()
assert torch._dynamo.config.get_config_copy() == settings
assert torch.distributions.Distribution._validate_args
"""
    command = [sys.executable, "-W", "error:The update runs uncompiled", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_an_old_torch_says_so_once(monkeypatch):
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.6.0"))
    with pytest.warns(UserWarning, match="needs torch 2.13, and this is 2.6.0") as caught:
        check_twins()
    assert len(caught) == 1


def test_a_device_that_cannot_compile_says_so(builds):
    net = nn.Linear(1, 1, device="meta")
    update = Update(lambda: net.bias.sum(), SGD(net.parameters()), compile=True)
    update()
    with pytest.warns(UserWarning, match="only CPUs and CUDA"):
        update()


@pytest.mark.parametrize("device", [CUDA])
def test_cuda_captures_a_graph(device, real_builds):
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    check_twins(device=device)
    assert runs(real_builds) == [8]
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skips


@pytest.mark.parametrize("device", [CUDA])
def test_a_number_on_the_cpu_is_not_frozen_into_a_cuda_graph(device, real_builds):
    def change(it, step):
        it.bonus = it.bonus.cpu().fill_(step)

    check_twins(change, device=device)


@pytest.mark.slow
def test_without_a_compiler_it_says_so_once(real_builds):
    from torch._inductor import config

    with (
        config.patch({"cpp.cxx": ("no-such-compiler",), "force_disable_caches": True}),
        warnings.catch_warnings(record=True) as w,
    ):
        warnings.simplefilter("always")
        check_twins()
    assert sum("no C++ compiler" in str(one.message) for one in w) == 1


@pytest.mark.slow
def test_the_cpp_gives_the_eager_weights_and_needs_no_new_build_after_a_load(real_builds):
    def change(it, step):
        it.optimizer.param_groups[0]["lr"] = 0.02 / (1 + step)
        it.bonus.fill_(step % 3)
        if step == 6:
            it.target.sync()
        if step == 8:
            load_optimizer(it)

    # Before BatchNorm, a bias would have a gradient of pure rounding, which Adam would magnify.
    layers = [nn.Tanh, partial(nn.BatchNorm1d, 6), partial(nets.NoisyLinear, 6, 6), nn.Dropout]
    check_twins(change, 14, 1e-4, layers=layers, optimizer=AdamW, grad_clip=0.5)
    assert runs(real_builds) == [13]
