import random
import shutil

import pytest
from quests.env import QuestEnv, commands_of
from quests.game import Game, Scene
from quests.making import Recipe, game_file

from ptan2.errors import InputError
from ptan2.evaluate import play_episodes

RECIPE = Recipe(rooms=4, objects=8, quest_length=5)


class Corridor:
    """Two steps on win it, unless the key is eaten."""

    def __init__(self, name="corridor"):
        self.name = name

    def after(self, played):
        left = None if "eat" in played else 2 - played.count("on") + played.count("back")
        return Scene(self.name, "", "", ("on", "back", "wait", "eat"), left == 0, False, left)


def play(env, actions):
    env.reset(seed=0)
    return [env.step(action)[1:4] for action in actions]


@pytest.mark.parametrize(
    ("hints", "actions", "rewards"),
    [
        (False, [1, 2, 0, 0, 0], [0, 0, 0, 0, 1]),
        (True, [1, 2, 0, 0, 0], [-1, -1, 1, 1, 1]),
        (True, [3, 0], [-1, -1]),
    ],
)
def test_only_hints_reward_progress(hints, actions, rewards):
    assert [step[0] for step in play(QuestEnv([Corridor()], 9, hints), actions)] == rewards


def test_a_win_or_the_last_slip_terminates_and_the_last_turn_truncates():
    assert play(QuestEnv([Corridor()], 2), [0, 0])[-1] == (1, True, False)
    assert play(QuestEnv([Corridor()], 2), [0, 1])[-1] == (0, False, True)
    ends = [step[1:] for step in play(QuestEnv([Corridor()], 9, True, slips=2), [1, 0, 2])]
    assert ends == [(False, False), (False, False), (True, False)]
    assert play(QuestEnv([Corridor()], 9, False, slips=1), [1]) == [(0, False, False)]


def test_a_score_counts_the_win_alone_and_each_game_is_dealt_once():
    class Onward:
        def __init__(self):
            self.seen = []

        def initial_state(self):
            return None

        def __call__(self, states, memory):
            self.seen.append(states[0]["objective"])
            return [0], memory

    env, player = QuestEnv([Corridor(name) for name in "abc"], 9, hints=True), Onward()
    assert play_episodes(env, player, 3, seed=4) == [1, 1, 1]
    assert "".join(player.seen) == "bbccaa"


def test_other_games_and_actions_out_of_range_are_refused():
    env = QuestEnv([Corridor()], 9)
    with pytest.raises(InputError, match="other games"):
        env.load_state_dict(QuestEnv([Corridor("other")], 9).state_dict())
    with pytest.raises(InputError, match="no action -1"):
        play(env, [-1])


@pytest.mark.slow
def test_a_real_game_agrees_with_textworld_whatever_was_played_before():
    textworld = pytest.importorskip("textworld")
    path, choices = game_file(RECIPE, 0), random.Random(0)
    env = QuestEnv([Game(path)], 99, hints=True)
    infos = textworld.EnvInfos(inventory=True, intermediate_reward=True, policy_commands=True)
    twin = textworld.start(str(path), infos)
    for detour in (0, 4, 2, 6, 4):
        (observation, _), state, over, turns = env.reset(), twin.reset(), False, 0
        while not over:
            commands, turns = commands_of(observation), turns + 1
            safe = [command for command in commands if not command.startswith("eat")]
            command = choices.choice(safe) if turns <= detour else state["policy_commands"][0]
            observation, reward, over, _, _ = env.step(commands.index(command))
            state = twin.step(command)[0]
            assert (reward, over) == (state["intermediate_reward"] or -1, state["won"])
            assert observation["inventory"] == state["inventory"]
        assert turns == 5 or detour


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".z8", ".json"])
def test_a_damaged_game_is_named(tmp_path, suffix):
    pytest.importorskip("textworld")
    for end in (".z8", ".json"):
        shutil.copy(game_file(RECIPE, 0).with_suffix(end), tmp_path / f"game{end}")
    cut = tmp_path / f"game{suffix}"
    cut.write_bytes(cut.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"game\.z8 or its \.json is damaged"):
        Game(tmp_path / "game.z8")
