"""--compile in the scripts that have it. The captured graph runs as it is, with no C++ built."""

import pytest
import torch

from tests.commands import part, ptan2, result, run_script, sample
from tests.optim.builds import count_builds

pytestmark = pytest.mark.filterwarnings(
    "error:The update runs uncompiled", "ignore:An episode was cut"
)

BRIEF = "--warmup 50 --hidden 8 --batch-size 8 --steps-per-update 1 --eval-episodes 1"
BRIEF += " --eval-max-steps 5 --no-progress --device cpu"


@pytest.mark.parametrize(
    ("script", "flags", "updates"),
    [
        (None, "CartPole-v1 --agent rainbow --n-envs 4 --grad-clip 1", 1),
        pytest.param(None, "--agent miqn --n-envs 4 --tau 0.1", 1, marks=pytest.mark.slow),
        pytest.param("continuous/02", "", 2, marks=pytest.mark.slow),
        pytest.param("continuous/03", "", 2, marks=[pytest.mark.slow, pytest.mark.long]),
        ("trust_region/04", "", 2),
    ],
)
def test_a_run_resumes_with_or_without_compile_and_learns_the_same(
    script, flags, updates, monkeypatch, tmp_path
):
    builds = count_builds(monkeypatch)

    def train(*args):
        return run_script(sample(script), *args) if script else ptan2("train", *args)

    for name, first, second in [("eager", "", ""), ("mixed", "--compile", "--no-compile")]:
        train(flags, BRIEF, first, "--steps 64 --out", tmp_path / name)
        train(second, "--steps 68 --resume", tmp_path / name)
        train(first, "--steps 76 --resume", tmp_path / name)
    # Two of the runs compile, and each builds each of its updates once.
    assert (len(builds), result(tmp_path / "mixed")["steps"]) == (2 * updates, 76)
    nets = [part(tmp_path / name, "net") for name in ("eager", "mixed")]
    torch.testing.assert_close(*nets, atol=1e-5, rtol=1e-4)


def test_an_agent_with_a_memory_learns_the_same(monkeypatch, tmp_path):
    builds = count_builds(monkeypatch)
    for name in ("compile", "no-compile"):
        ptan2(
            f"train CartPole-v1 --agent drqn --{name} --steps 150", BRIEF, "--out", tmp_path / name
        )
    assert len(builds) == 1
    nets = [part(tmp_path / name, "net") for name in ("compile", "no-compile")]
    torch.testing.assert_close(*nets, atol=1e-5, rtol=1e-4)
