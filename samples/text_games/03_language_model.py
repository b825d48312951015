"""A language model plays the unseen games with no training: it is asked what to do next.

The model comes from the hub, or with --url from an OpenAI-compatible server, whose key goes in
the environment variable TEXT_GAMES_API_KEY. A reply that names no admissible command is counted,
and a random command is played in its place.
"""

import json
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, TextIO

import numpy as np
from quests.chat import Chat, ServerChat, hub_chat, without_key
from quests.env import Observation, commands_of
from quests.playing import GamesConfig, load_games, report, wins
from quests.replies import command_in
from tqdm import tqdm

from ptan2 import agent
from ptan2.errors import InputError
from ptan2.run import Count, Positive, Script

HUB_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = """You are playing a text game. {objective}

{room}
{inventory}
Your latest commands: {history}.

These commands are possible:
{commands}

Which one comes next? Reply with that command only."""


@dataclass
class Config(GamesConfig):
    model: str | None = None
    """A hub name or a folder, by default SmolLM2-135M-Instruct. With --url, the server's name."""
    url: str | None = None
    """An OpenAI-compatible server, such as http://localhost:8000/v1."""
    history: Count = 5
    """How many of its latest commands the model is told."""
    reply_tokens: Count | None = None
    """The longest reply. By default 16, or with --url the server's own limit."""
    timeout: Positive = 120
    """Seconds to wait for the server."""

    unused: ClassVar = "env steps minutes resume"


class LanguagePlayer(agent.BaseAgent):
    """Its agent state is its latest commands."""

    def __init__(self, chat: Chat, history: int, log: TextIO, bar: "tqdm[NoReturn]") -> None:
        self._chat, self._history, self._log, self._bar = chat, history, log, bar
        self.replies = self.invalid = 0

    def initial_state(self) -> list[str]:
        return []

    def __call__(self, states: Any, agent_states: list[Any]) -> tuple[list[int], list[Any]]:
        moves = list(map(self._move, states, agent_states))
        return [action for action, _ in moves], [history for _, history in moves]

    def _move(self, observation: Observation, history: list[str]) -> tuple[int, list[str]]:
        commands = commands_of(observation)
        prompt = PROMPT.format(**observation, history=", ".join(history) or "none")
        reply = self._chat(prompt)
        named = command_in(reply, commands)
        action = np.random.randint(len(commands)) if named is None else named
        self.replies += 1
        self.invalid += named is None
        reply = without_key(reply)
        turn = dict(prompt=prompt, reply=reply, valid=named is not None, command=commands[action])
        print(json.dumps({"format_version": 1, **turn}), file=self._log, flush=True)
        self._bar.update()
        return action, [*history, commands[action]][-self._history :]


def main(script: Script[Config]) -> None:
    cfg = script.config
    chat: Chat
    if cfg.url is None:
        chat = hub_chat(cfg.model or HUB_MODEL, script.device, cfg.reply_tokens or 16)
    elif cfg.model is None:
        raise InputError("--url needs --model, the server's name for the model.")
    else:
        chat = ServerChat(cfg.url, cfg.model, cfg.reply_tokens, cfg.timeout)
    games = load_games(cfg, unseen=True)
    with (
        script.folder() as folder,
        (folder / "turns.jsonl").open("w") as log,
        tqdm(unit=" turns", disable=not cfg.progress, leave=False) as bar,
    ):
        player = LanguagePlayer(chat, cfg.history, log, bar)
        scores = wins(player, games, cfg.turns, cfg.seed)
        bar.close()
        counts = {"replies": player.replies, "invalid_replies": player.invalid}
        report(folder, {"unseen": (games, scores)}, cfg, **counts)
    print(f"{player.invalid} of {player.replies} replies named no command. All are in {folder}.")


if __name__ == "__main__":
    with Script.from_flags(Config, __doc__) as script:
        main(script)
