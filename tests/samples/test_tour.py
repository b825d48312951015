import json
import re
import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from tests.commands import run_script, sample

OUTPUTS = {
    "01": """\
argmax: [1 0]
epsilon 0.3: [0.1 0.8 0.1]
epsilon at frame 0: 1.00
epsilon at frame 50: 0.55
epsilon at frame 100: 0.10
epsilon at frame 200: 0.10
by probability: [0.7 0.  0.3]
""",
    "02": """\
DQNAgent: [1 0]
PolicyAgent: [1 0]
Alternating: [0, 1] with the next states [1, 2]
Alternating: [1, 0] with the next states [2, 3]
""",
    "03": """\
chains: [[0, 1], [1, 2], [2, 3], [3]]
terminated:
  V(0) <- 2.0 + 0.25 * V(2)
  V(1) <- 3.5 + 0.25 * V(3)
  V(2) <- 5.0 + 0.0 * V(4)
  V(3) <- 4.0 + 0.0 * V(4)
by a time limit:
  V(0) <- 2.0 + 0.25 * V(2)
  V(1) <- 3.5 + 0.25 * V(3)
  V(2) <- 5.0 + 0.25 * V(4)
  V(3) <- 4.0 + 0.5 * V(4)
two envs: [0, 0, 1, 1, 2, 2, 3, 3, 0, 0]
finished: [(10.0, 4), (10.0, 4)]
""",
    "04": """\
rewards by slot: [4, 5, 2, 3]
a batch: [32, 3] [32]
slot 0: 0.1 of the draws, weight 1.00
slot 1: 0.2 of the draws, weight 0.50
slot 2: 0.3 of the draws, weight 0.33
slot 3: 0.4 of the draws, weight 0.25
""",
    "05": """\
after training: 0.00
after a soft update: 0.10
after a hard update: 1.00
""",
}


@pytest.mark.parametrize("number", OUTPUTS)
def test_the_output_is_right(number, capsys):
    run_script(sample(f"tour/{number}"))
    assert capsys.readouterr().out == OUTPUTS[number]


def test_the_corridors_values_are_powers_of_gamma(capsys):
    run_script(sample("tour/07"))
    values, scores = map(json.loads, re.findall(r"\[.*]", capsys.readouterr().out))
    assert values == pytest.approx([0.8**k for k in range(5, -1, -1)], abs=0.05)
    assert scores == [1] * 5


@pytest.mark.slow
def test_the_notebook_shows_progress_a_curve_and_a_video(tmp_path):
    notebook = nbformat.read(shutil.copy(sample("tour/08"), tmp_path), as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    training, curve, video, _ = (cell.outputs for cell in notebook.cells if "outputs" in cell)
    assert "step/s" in str(training)
    assert "passing 475" in str(training)
    assert "image/png" in curve[-1].data
    assert video[-1].data["text/html"].startswith("<video")
