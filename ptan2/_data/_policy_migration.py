"""Bringing what a policy file holds up to the newest version of its format."""

from ptan2._data._protocols import State


def policy(saved: State) -> State:
    """`saved` as version 2. A file of a later version is returned as it is.

    In version 1, `acting` is only the kind. Its actions need no offset or clipping, and its inputs
    are scaled by their dtype.
    """
    if isinstance(saved["acting"], dict):
        return saved
    acting = {"version": 2, "kind": saved["acting"], "action_space": None, "inputs": 1}
    return saved | {"acting": acting}
