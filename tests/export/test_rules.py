"""The text of rules.txt."""

import numpy as np

import absrl
from absrl.export.rules import format_rules
from absrl.worlds.base import Variable
from tests.export.helpers import TREE, UNSAFE_NAME, make_result, make_result_with_name

VELOCITY = Variable("velocity", -1, 1, integer=False)
GEAR = Variable("gear", 0, 2, labels=("low", "middle", "high"))
RESULT = make_result((VELOCITY, GEAR), ("push left", "push right"))


def test_rules_format_tree_as_nested_conditions():
    assert format_rules("Title", RESULT, TREE).splitlines()[4:] == [
        "if velocity < 0:",
        "    if gear = low or middle: push left",
        "    else: push right",
        "else if gear = low: push right",
        "else: push left",
    ]


def test_rules_merge_leaves_with_same_action():
    tree = TREE._replace(q=np.array([[0, 1]] * 6 + [[1, 0]]))

    assert format_rules("Title", RESULT, tree).splitlines()[4] == "if velocity < 0: push right"


def test_rules_format_maze_table_as_arrows():
    result = absrl.run(absrl.parse_maze("S#G\n..."), "sweeping")

    assert format_rules("Title", result, None).splitlines()[-2:] == ["↓#·", "→→↑"]


def test_rules_escape_control_characters_in_names():
    rules = format_rules(UNSAFE_NAME, make_result_with_name(UNSAFE_NAME), TREE)

    assert len(rules.splitlines()) == 9
    assert "\x1b" not in rules
