"""Rules for the source that no import contract can state."""

import ast
from pathlib import Path

import pytest

import byleave_broker
import byleave_console

BROKER, CONSOLE = (Path(package.__file__).parent for package in (byleave_broker, byleave_console))
TIERS = {"full", "landlock"}


def nodes(node, place=()):
    """Each node, with the names of the classes and functions around it."""
    yield node, ".".join(place)
    if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        place = (*place, node.name)
    for child in ast.iter_child_nodes(node):
        yield from nodes(child, place)


@pytest.fixture(scope="module")
def source():
    return [
        (str(file.relative_to(root)), place, node)
        for root in (BROKER, CONSOLE)
        for file in root.rglob("*.py")
        for node, place in nodes(ast.parse(file.read_text("utf-8")))
    ]


def makes_a_call(node):
    return isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "Call"


def compares_a_tier(node):
    if isinstance(node, ast.Compare):
        operands = [node.left, *node.comparators]
    elif isinstance(node, ast.Match):
        operands = [node.subject]
    elif isinstance(node, ast.MatchValue):
        operands = [node.value]
    else:
        return False
    for operand in operands:
        if ast.unparse(operand).endswith((".tier", "capabilities.name")):
            return True
        if any(isinstance(each, ast.Constant) and each.value in TIERS for each in ast.walk(operand)):
            return True
    return False


def test_only_the_sessions_start_makes_a_call(source):
    makers = [(file, place) for file, place, node in source if makes_a_call(node)]
    assert makers == [("session/session.py", "Session.start")]


def test_nothing_outside_the_back_ends_compares_a_tiers_name(source):
    found = {file for file, _, node in source if compares_a_tier(node)}
    assert {file for file in found if not file.startswith("backends/")} == set()


def test_no_loop_hides_a_condition_in_what_it_goes_through(source):
    def hides_one(node):
        choice = node.iter if isinstance(node, ast.For | ast.comprehension) else None
        return isinstance(choice, ast.IfExp) and "()" in map(ast.unparse, (choice.body, choice.orelse))

    assert [(file, place) for file, place, node in source if hides_one(node)] == []


@pytest.mark.parametrize(
    "code", ["session.tier == other", "name in ('full', 'x')", "match backend.capabilities.name:\n case _: 0"]
)
def test_a_comparison_of_a_tier_is_found(code):
    assert any(map(compares_a_tier, ast.walk(ast.parse(code))))
