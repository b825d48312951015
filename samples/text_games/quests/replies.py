"""Finding an admissible command in what a language model has said."""

import re
from collections.abc import Sequence

__all__ = ["command_in"]


def command_in(reply: str, commands: Sequence[str]) -> int | None:
    """The place of the first command that the reply names, or None if it names none.

    Case, punctuation and articles do not count, nor does thinking aloud between <think> tags.
    Of "take key" and "take key from box", which start at the same word, the longer wins.
    """
    # Some chat templates put the opening tag in the prompt.
    said = _words(reply.rpartition("</think>")[2].partition("<think>")[0])
    found = [(said.find(words), -len(words), i) for i, words in enumerate(map(_words, commands))]
    return min((match for match in found if match[0] >= 0), default=(None,))[-1]


def _words(text: str) -> str:
    words = (word for word in re.findall(r"[^\W_]+", text) if word not in ("a", "an"))
    # A capital A is kept, as in "type A key".
    return f" {' '.join(word for word in map(str.lower, words) if word != 'the')} "
