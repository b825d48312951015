"""A program written against a release keeps working. interface.json holds what it may use."""

import pytest

from tests import interface

RECORDED = interface.recorded()
ADD = "Something public is new. If it is meant to be, run: python -m tests.interface"


def test_every_recorded_name_takes_the_calls_that_it_took():
    now = interface.names()
    broken = {
        name: (old, now.get(name, "gone"))
        for name, old in RECORDED["names"].items()
        if name not in now or not interface.still_fits(old, now[name])
    }
    assert broken == {}
    assert now == RECORDED["names"], ADD


@pytest.mark.parametrize("command", sorted({*RECORDED["flags"], *interface.COMMANDS}))
def test_every_command_has_help_and_keeps_its_flags(command):
    now, old = interface.flags(command), set(RECORDED["flags"].get(command, "").split())
    assert old | {"--help"} <= now
    assert now == old, ADD


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        ("a b=1 * c=2", True),
        ("a=0 b=1 d=3 c=2 * e=4", True),
        ("a b=1", False),
        ("a b=5 * c=2", False),
        ("a b * c=2", False),
        ("a * b=1 c=2", False),
        ("a d=3 b=1 * c=2", False),
        ("z b=1 * c=2", False),
        ("a b=1 * c=2 e", False),
        (None, False),
    ],
)
def test_what_counts_as_a_break(new, fits):
    assert interface.still_fits("a b=1 * c=2", new) == fits
