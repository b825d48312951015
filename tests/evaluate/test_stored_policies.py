"""Release 0.2.0 saved these policies, and in expected.ptan2 what they did. Never make them anew."""

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Distribution

from ptan2 import agent, checkpoint
from ptan2.errors import InputError
from ptan2.evaluate import export_policy, load_policy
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


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in EDITED])
def test_a_stored_policy_is_saved_again_whole(name, tmp_path):
    load_policy(STORED / f"{name}.ptan2").save(tmp_path / "policy.ptan2")
    assert_acts_as_it_did(load_policy(tmp_path), name)


@pytest.mark.parametrize("name", EDITED)
def test_one_with_edits_that_no_argument_describes_says_that_it_needs_its_net(name, tmp_path):
    policy = load_policy(STORED / f"{name}.ptan2")
    with pytest.warns(UserWarning, match="changed afterwards.*pass net="):
        policy.save(tmp_path / "policy.ptan2")
    assert_acts_as_it_did(load_policy(tmp_path, net=policy.net), name)


@pytest.mark.parametrize("name", EDITED)
def test_one_with_edits_is_exported(name, tmp_path):
    path = export_policy(load_policy(STORED / f"{name}.ptan2"), tmp_path / "policy.pt2").path
    observations = torch.from_numpy(np.stack(EXPECTED[name]["observations"]))
    actions = torch.export.load(path).module()(observations)
    np.testing.assert_allclose(actions, EXPECTED[name]["actions"], rtol=1e-5)


@pytest.mark.parametrize(
    ("acting", "cause"),
    [
        ({"version": 3}, "Upgrade ptan2"),
        ({"version": 2}, "does not say how its net acts"),
        ("sampling", "acts in an unknown way"),
    ],
)
def test_a_way_of_acting_that_cannot_be_read_is_named(acting, cause, tmp_path):
    saved = checkpoint.read(STORED / "offset.ptan2") | {"acting": acting}
    checkpoint.write(tmp_path / "policy.ptan2", saved)
    with pytest.raises(InputError, match=cause):
        load_policy(tmp_path)
