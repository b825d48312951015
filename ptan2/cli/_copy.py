"""`ptan2 copy`: a recipe as a script of the user's own."""

import argparse
import inspect
import re
import sys
from pathlib import Path

from ptan2.errors import InputError
from ptan2.recipes import recipe_for
from ptan2.run import quote_path

_DEFAULT_AGENT = re.compile(r'^(    agent: str = )"[^"]*"', re.MULTILINE)
_EXPORTS = re.compile(r"^__all__ = .*\n\n", re.MULTILINE)


def copy(options: argparse.Namespace) -> None:
    copy_recipe(options.agent, options.file)
    print(f"Wrote {options.file}. Run it with: python {quote_path(Path(options.file))} ENV")


def copy_recipe(name: str, path: str) -> None:
    """Write the agent's recipe, with that agent as its default, to a file that is new."""
    source = _EXPORTS.sub("", inspect.getsource(recipe_for(name)))
    source = _DEFAULT_AGENT.sub(rf'\1"{name}"', source)
    file = Path(path)
    if file.stem in sys.modules:  # The recipe has been imported, and with it all that it needs.
        raise InputError(
            f"A script called {file.name} would import itself in place of the module {file.stem}. "
            "Choose another name."
        )
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as script:
            script.write(source)
    except FileExistsError:
        raise InputError(f"{path} exists already, and is kept. Choose another name.") from None
