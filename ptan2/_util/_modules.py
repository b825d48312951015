"""Finding the module of a `module:Id` in the current folder, and nothing else that lies there."""

import contextlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def module_of(env_id: str) -> Iterator[bool]:
    """If the id's module is in the current folder, search there for as long as the block lasts.

    Other packages try optional imports, so a folder that stayed on the path would have its
    `tabulate.py`, say, run unasked. The module can import its neighbours while the env is made.
    """
    module, colon, _ = env_id.partition(":")
    top, here = module.partition(".")[0], os.getcwd()
    if not (colon and top.isidentifier()) or here in sys.path or not _lies_in(here, top):
        yield False
        return
    sys.path.append(here)
    try:
        yield True
    finally:
        if here in sys.path:
            sys.path.remove(here)


def import_if_here(env_id: str) -> None:
    """For a script that gives the id to Gymnasium itself. Making the env reports any failure."""
    with module_of(env_id) as here, contextlib.suppress(ImportError):
        if here:
            importlib.import_module(env_id.partition(":")[0])


def why_hidden(env_id: str) -> str:
    """A sentence for an error, if another module has the name of the current folder's one."""
    module, colon, _ = env_id.partition(":")
    top = module.partition(".")[0]
    ours = importlib.machinery.PathFinder.find_spec(top, [os.getcwd()]) if colon else None
    used = getattr(sys.modules.get(top), "__file__", None)
    if ours is None or used is None or ours.origin in (None, used):  # A plain folder has none.
        return ""
    return f" The name {top!r} means {used}, so rename the one in the current folder."


def _lies_in(folder: str, name: str) -> bool:
    """A module that is installed comes first, so the folder's namesake is not the one named."""
    found = importlib.machinery.PathFinder.find_spec(name, [folder])
    if found is None:
        return False
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None) == found.origin
    return importlib.util.find_spec(name) is None
