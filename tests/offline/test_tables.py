"""Logs in CSV files."""

import numpy as np
import pytest
from gymnasium import spaces

from ptan2 import offline
from ptan2.errors import InputError
from ptan2.offline._spaces import spaces_of

LOG = """time,day,level,price,valve,profit,done
08:00,mon,1.5,10,0,1,0
09:00,mon,2.5,20,2,2,0
10:00,mon,3.5,30,1,4,1
08:00,tue,4.5,40,1,8,0
09:00,tue,5.5,50,0,16,0
"""
COLUMNS = dict(
    observation=["level", "price"],
    action="valve",
    reward="profit",
    episode="day",
    terminated="done",
)
VECTOR, CHOICE = spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(3)
# Tuesday's last row has no known outcome.
RECORDS = [
    ([1.5, 10], 0, 2.0, [3.5, 30], 0.25),
    ([2.5, 20], 2, 4.0, [3.5, 30], 0.0),
    ([3.5, 30], 1, 4.0, [3.5, 30], 0.0),
    ([4.5, 40], 1, 8.0, [5.5, 50], 0.5),
]


def load(tmp_path, text, observations=VECTOR, encoding="utf-8", **columns):
    (tmp_path / "log.csv").write_bytes(text.encode(encoding))
    return offline.load(tmp_path / "log.csv", observations, CHOICE, columns=COLUMNS | columns)


def records(data):
    return [
        (r.state.tolist(), r.action, r.reward, r.next_state.tolist(), r.discount)
        for r in data.records(0.5, 2)
    ]


def mixed(text):
    heading, *rows = text.splitlines()
    return "\n".join([heading, *sorted(rows)])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (LOG, "utf-8"),
        (LOG.replace("\n", "\r\n"), "utf-8-sig"),
        (LOG.replace(",", "\t"), "utf-16"),
        (LOG.replace(",", ";").replace("mon", "mån"), "cp1252"),
        (LOG.replace(",", ", ") + "\n\n", "utf-8"),
        (LOG.replace(",0\n", ",FALSE\n").replace(",1\n", ",TRUE\n") + ",,,,,,\n", "utf-8"),
        (LOG.replace("\n08:00,tue", "\n\n08:00,tue"), "utf-8"),
        (mixed(LOG), "utf-8"),
        (LOG.replace("level", "Level").replace("09:00,mon", "09:00,Mon "), "utf-8"),
    ],
)
def test_a_table_gives_these_records_however_it_was_saved(tmp_path, text, encoding):
    data = load(tmp_path, text, encoding=encoding)
    assert (records(data), data.scores) == (RECORDS, [7, 24])


def test_columns_go_to_a_dicts_items_by_name_and_not_by_order(tmp_path):
    space = spaces.Dict(level=spaces.Box(0, 9, (1,)), price=spaces.Discrete(99))
    for columns in (
        {"observation": ["price", "level"]},
        {"observation": "l*", "observation.price": "p?ice"},
    ):
        first = next(load(tmp_path, LOG, space, **columns).records(1))
        assert (first.state["level"].tolist(), first.state["price"]) == ([1.5], 10)


def test_a_record_can_hold_the_action_that_came_next(tmp_path):
    following = [r.next_action for r in load(tmp_path, LOG).records(0.5, 2, next_action=True)]
    assert following == [1, 1, 1, 1]
    assert next(load(tmp_path, LOG).records(0.5, next_action=True)).next_action == 2


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2.5", "", "line 3 has no value for level"),
        ("3.5", "broken", "line 4 has 'broken' as level"),
        ("3.5", "inf", "line 4 has 'inf' as level"),
        ("4.5,40,1", "4.5,40,7", r"line 5 has 7 as its action, outside Discrete\(3\)"),
        (",16,0", ",16,2", "line 6 has 2 as its terminated, not 0 or 1"),
        (",16,0", "", "line 6 has no value for profit"),
        (",8,0", ",8,0,9", "line 5"),
        (",1,0\n", ",1,0,9\n", "line 2 has more cells"),
        ("09:00,mon,2.5", '\n"nine\no\'clock",mon,', "line 4 has no value for level"),
        ("10:00,mon,3.5", '"ten\no\'clock",mon,3.5,30,1,4,0\n11:00,mon,', "line 6 has no value"),
        ("09:00,tue", "09:00,", "line 6 has no value for day"),
        ("price", "prize", "no column 'price'. Did you mean prize?"),
        (LOG.partition("\n")[2], "", "no steps"),
        (LOG, "", "cannot be read"),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, LOG.replace(old, new))


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_lines_are_counted_whatever_ends_them(tmp_path, end):
    with pytest.raises(InputError, match="line 4 has 'broken'"):
        load(tmp_path, LOG.replace("3.5", "broken").replace("\n", end))


def unnamed(tmp_path, text, *both, **options):
    (tmp_path / "log.csv").write_text(text)
    return offline.load(tmp_path / "log.csv", *both, **options)


@pytest.mark.parametrize("blank", ["", "\n", ",\n"])
def test_with_no_env_whole_numbers_are_choices_and_the_last_row_counts(tmp_path, blank):
    data = unnamed(tmp_path, f"\nobservation,action\n1,0\n{blank}2,1\n3,2\n{blank}")
    assert spaces_of(data)[1] == spaces.Discrete(3)


def test_numbered_columns_are_read_by_their_numbers(tmp_path):
    order = sorted(range(12), key=str)
    heading, row = ",".join(f"observation_{i}" for i in order), ",".join(map(str, order))
    data = unnamed(tmp_path, f"{heading},action\n{row},0\n{row},0\n")
    assert next(data.records(1)).state.tolist() == list(range(12))


def test_a_key_may_be_called_observation_and_a_name_may_have_a_comma(tmp_path):
    space = spaces.Dict(observation=spaces.Discrete(9), action_mask=spaces.MultiBinary(1))
    text = 'observation.action_mask.0,observation.observation,"Valve, %"\n1,7,2\n1,8,2\n'
    first = next(unnamed(tmp_path, text, space, CHOICE, columns={"action": "Valve, %"}).records(1))
    assert (first.state["observation"], first.action) == (7, 2)


@pytest.mark.parametrize(
    ("heading", "cause"),
    [
        ("observation_0,observation_1,action,done", "terminated=done if the task ended"),
        ("observation_0,observation_1,action,action", "more than one column is called action"),
        ("observation_0,observation_1,observation_2,action", "no place for the column"),
    ],
)
def test_a_heading_that_could_be_misread_is_refused(tmp_path, heading, cause):
    with pytest.raises(InputError, match=cause):
        unnamed(tmp_path, f"{heading}\n1,1,1,1\n1,1,1,1\n", spaces.Tuple([CHOICE] * 2), CHOICE)
