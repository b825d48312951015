"""Release 0.2.0 saved these policies, and in expected.ptan2 what they did. Never make them anew."""

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Distribution

from ptan2 import agent, checkpoint
from ptan2.evaluate import load_policy
from tests.commands import ROOT

STORED = ROOT / "tests/fixtures/policies-0.2.0"
EXPECTED = checkpoint.read(STORED / "expected.ptan2")
# Each of these has the kind of edit that it is named after.
EDITED = ["set", "delete", "parameter", "buffer", "constant"]


def assert_acts_as_it_did(policy, name):
    then = EXPECTED[name]
    outputs = policy.net(agent.default_states_preprocessor(then["observations"]))
    if isinstance(outputs, Distribution):
        outputs = outputs.probs if isinstance(outputs, Categorical) else outputs.mode
    torch.testing.assert_close(outputs, then["outputs"])
    np.testing.assert_allclose(list(map(policy, then["observations"])), then["actions"], rtol=1e-5)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_policy_acts_as_it_did(name):
    assert_acts_as_it_did(load_policy(STORED / f"{name}.ptan2"), name)


@pytest.mark.parametrize("kind", EDITED)
def test_the_stored_policies_have_each_kind_of_edit(kind):
    edits = checkpoint.read(STORED / f"{kind}.ptan2")["blueprint"]["edits"]
    assert kind in [edit[0] for edit in edits]
