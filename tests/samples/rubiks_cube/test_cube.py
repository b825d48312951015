import numpy as np
import pytest
from cubing.cube import Cube
from cubing.search import blind, search, solve
from cubing.source import Scrambles

from ptan2.errors import InputError
from tests.commands import outcome, result, run_script, sample

TWO, THREE = Cube(2), Cube(3)


def order(cube, notation):
    step = sources = cube.permutation(notation)
    count = 1
    while (cube.solved[sources] != cube.solved).any():
        sources, count = sources[step], count + 1
    return count


@pytest.mark.parametrize(
    ("notation", "two", "three"),
    [
        *((face, 4, 4) for face in "URFDLB"),
        ("R2 U2", 3, 6),
        ("R U R' U'", 6, 6),
        ("R U", 15, 105),
        ("R U'", 9, 63),
        ("R U2 D' B D'", None, 1260),
    ],
)
def test_sequences_have_their_known_orders(notation, two, three):
    assert order(THREE, notation) == three
    assert two is None or order(TWO, notation) == two


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("R L", "L R"), ("R R", "R2"), ("R R R", "R'"), ("R M' L'", "x"), ("U E' D'", "y"),
        ("F S B'", "z"), ("Rw", "R M'"), ("r", "L x"), ("y R y'", "B"), ("x U x'", "F"),
        ("RU’F2'", "R U' F2"), ("R L F2 B2 R' L' U R L F2 B2 R' L'", "D"),
    ],
)  # fmt: skip
def test_identities(one, other):
    assert THREE.after(one).tolist() == THREE.after(other).tolist()


def test_the_superflip_swaps_only_each_edges_two_stickers():
    sources = THREE.permutation("U R2 F B R B2 R U2 L B2 R U' D' R2 F R' L B2 U2 F2")
    moved = sources != np.arange(54)
    assert moved.reshape(6, 9).tolist() == [[False, True] * 4 + [False]] * 6
    assert sources[sources].tolist() == list(range(54))


def test_r_is_clockwise_and_so_lifts_the_front_to_the_top():
    assert sorted(THREE.after("R")[:9]) == [0] * 6 + [2] * 3


@pytest.mark.parametrize(("cube", "counts"), [(TWO, [6, 27, 120, 534]), (THREE, [12, 114, 1068])])
def test_each_distance_has_its_known_number_of_states(cube, counts):
    seen, edge = {cube.solved.tobytes()}, cube.solved[None]
    for count in counts:
        children = np.unique(np.concatenate(cube.children(edge)), axis=0)
        edge = np.array([child for child in children if child.tobytes() not in seen])
        seen |= {state.tobytes() for state in edge}
        assert len(edge) == count


@pytest.mark.parametrize(
    ("cube", "scramble", "length"),
    [(TWO, "L D' B", 3), (TWO, "R L'", 0), (TWO, "x B2 y", 2), (THREE, "M z U", 1), (THREE, "", 0)],
)
def test_blind_search_finds_the_shortest_way_however_the_cube_is_held(cube, scramble, length):
    solution = solve(cube, scramble, blind, 5000)
    assert len(solution.split()) == length
    assert cube.is_solved(cube.after(f"{scramble} {solution}"))


def test_a_search_keeps_to_its_budget():
    asked = []
    start = TWO.after("R U2 F' R2 U F2 R' U")
    assert (
        search(TWO, start, lambda states: asked.append(len(states)) or blind(states), 300) is None
    )
    assert 200 < sum(asked) < 300


def test_scrambles_and_walks_never_waste_a_move():
    faces = [move[0] for move in TWO.scramble(200, np.random.default_rng(0)).split()]
    assert all(a != b for a, b in zip(faces, faces[1:], strict=False))  # noqa: RUF007
    states, depths = next(iter(Scrambles(TWO, walks=20, depth=2, seed=0)))
    assert [len(search(TWO, state, blind, 99)) for state in states] == depths.tolist()


@pytest.mark.parametrize(("notation", "cause"), [("R Q", "'Q'"), ("R3", "'3'"), ("M", "middle")])
def test_bad_notation_is_named(notation, cause):
    with pytest.raises(InputError, match=cause):
        TWO.after(notation)


@pytest.mark.parametrize("cube", ["2x2", "3x3"])
def test_training_learns_resumes_exactly_and_solves(cube, tmp_path, capsys):
    script, whole, cut = sample("rubiks_cube/01"), tmp_path / "whole", tmp_path / "cut"
    flags = f"--env {cube} --depth 4 --scramble 2 --search 400 --hidden 64 --lr 0.01 --no-progress"
    run_script(script, flags, "--eval-episodes 10 --steps 20000 --out", whole)
    run_script(script, flags, "--eval-episodes 10 --steps 200 --out", cut)
    run_script(script, "--steps 20000 --resume", cut)
    assert outcome(cut) == outcome(whole)
    assert result(whole)["eval_mean"] >= 0.9
    capsys.readouterr()
    run_script(script, "--play", whole)
    assert "Solution: " in capsys.readouterr().out
    run_script(sample("rubiks_cube/02"), "R U' F --search 400 --run", whole)
    assert capsys.readouterr().out == "Solution: F' U R'\n"
    with pytest.raises(SystemExit, match="No solution"):
        run_script(sample("rubiks_cube/02"), "R U F --search 5")
