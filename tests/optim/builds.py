"""Counting what compiled updates build and run, without waiting for a C++ compiler."""

from types import SimpleNamespace

import pytest
import torch

from ptan2.optim import _compiled


def count_builds(monkeypatch, cpp=False):
    """A list that gains an entry at each build, whose `runs` counts the updates that it made.

    Unless `cpp` is set, a CPU runs the graph that Inductor would be given, as it is.
    """
    if torch.__version__ < _compiled.OLDEST_TORCH:
        pytest.skip("This torch is too old to compile an update.")
    builds, real_build = [], _compiled.build

    def build(graph, inputs, device):
        if cpp or device.type == "cuda":
            program = real_build(graph, inputs, device)
        else:
            program = torch._dynamo.lookup_backend("aot_eager")(graph, inputs)
        builds.append(entry := SimpleNamespace(runs=0))

        def run(*tensors):
            entry.runs += 1
            return program(*tensors)

        return run

    monkeypatch.setattr(_compiled, "build", build)
    return builds
