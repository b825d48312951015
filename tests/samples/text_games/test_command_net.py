import runpy

import torch
from quests.net import CommandNet, sentences_of

from ptan2.agent import default_states_preprocessor as batch
from tests.commands import sample

SHORT = dict(objective="Eat.", room="", inventory="Nothing.", commands="look")
LONG = dict(
    objective="First go east, if you would be so kind. Then eat!",
    room="-= Hall =-\nIt is dark. There is a key.",
    inventory="A pie.",
    commands="eat pie\ngo east\ntake key",
)


def make_net():
    return CommandNet(runpy.run_path(str(sample("text_games/01")))["RecurrentEncoder"](8), 8, 16)


def test_text_is_cut_at_sentences_and_lines():
    assert sentences_of(LONG["room"]) == ("-= Hall =-", "It is dark.", "There is a key.")


def test_a_states_values_do_not_depend_on_its_batch():
    net = make_net()
    both = net(batch([SHORT, LONG]))
    torch.testing.assert_close(both[0, :1], net(batch([SHORT]))[0])
    torch.testing.assert_close(both[1], net(batch([LONG]))[0])
    assert both[0, 1:].tolist() == [-torch.inf] * 2


def test_a_value_follows_its_command():
    net, turned = make_net(), LONG | {"commands": "take key\ngo east\neat pie"}
    values = net(batch([LONG, turned]))
    torch.testing.assert_close(values[0], values[1].flip(0))
    assert len(set(values[0].tolist())) == 3
