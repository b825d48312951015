"""What a script's --help says about the flags that it takes."""

import re
from collections.abc import Sequence

_FLAG = r"--\w[\w-]*"
_OF_EVERY_CONFIG = {"--config", "--dry-run", "--threads", "--no-progress"}


class Help:
    """The flags in the text of a --help.

    Attributes:
        flags: As the script spells them.
        of_ptan2: Whether they are those of a `ScriptConfig`, so that we know what they do.
    """

    def __init__(self, text: str) -> None:
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
        self.flags = listed = set(re.findall(_FLAG, text))
        self.of_ptan2 = listed >= _OF_EVERY_CONFIG
        self._spelling = {flag.replace("_", "-"): flag for flag in sorted(listed, reverse=True)}
        # argparse shows a flag that takes no value as [--name]. It is off unless it is given.
        switches = re.findall(rf"\[({_FLAG})\]", text)
        off = {f"--no-{flag[2:]}".replace("_", "-") for flag in switches}
        self._off_already = off - self._spelling.keys()

    def respell(self, words: Sequence[str]) -> list[str]:
        """Those of `flags_for` as this script takes them, which may be as --learning_rate."""
        parts = [word.partition("=") for word in words if word not in self._off_already]
        return [self._spelling.get(flag, flag) + equals + value for flag, equals, value in parts]
