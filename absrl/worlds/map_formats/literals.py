"""The parser of grids written as JSON, Python lists or printed NumPy arrays. It runs no code."""

import ast
import json
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from absrl.worlds.maze_errors import make_file_error

# The left side of an assignment in Python or JavaScript, with its equals sign.
ASSIGNMENT_REGEX = r"(?:(?:const|let|var) )?\w++ *+(?:: *+(?:[lL]ist|tuple)\[[\w\[\], ]*+)?= *+"
# A line that opens a list of rows, possibly in an assignment or a call.
LITERAL_START_PATTERN = re.compile(
    rf"\s*({ASSIGNMENT_REGEX}[\w.]*[\[({{]"
    r"""|[\w.]*\(?\[\s*([\[("'\d#-]|\w+\s*,|$)|\(\s*\(|\{\s*("|$))"""
)
# An element or a closing bracket of a printed NumPy array, which has no commas.
PRINTED_ITEM_PATTERN = re.compile(r"""('[^'\n]*'|"[^"\n]*"|[^\s\[\]]+|\])""")
MAX_PYTHON_LENGTH = 2**20  # In characters. A syntax tree takes about 300 bytes for each.


def parse_literal(text: str, source: str, line_number: int) -> list[Any]:
    """Return the only list of rows in `text`. Each row is a sequence of values or a string.

    `line_number` is the line of the file `source` at which `text` starts.

    Raises:
        InputError: If `text` is not a literal, or does not contain exactly one list of rows.
    """
    try:
        grids = list(_iter_grids(_load_literal(text, source)))
    except SyntaxError as error:
        message = f"this list cannot be read ({error.msg}). Write it as JSON or Python."
        raise make_file_error(source, message, line_number + (error.lineno or 1) - 1) from None
    except (ValueError, RecursionError, MemoryError) as error:
        message = f"this list cannot be read ({error}). Write its rows out as plain values."
        raise make_file_error(source, message, line_number) from None
    if len(grids) != 1:
        message = f"there are {len(grids)} lists of rows here. Give one, such as [[0, 1], [0, 0]]."
        raise make_file_error(source, message, line_number)
    return grids[0]


def _load_literal(text: str, source: str) -> Any:
    """Parse `text` as JSON or else as Python, without any leading assignment."""
    text = re.sub(rf"\A(\s*+){ASSIGNMENT_REGEX}", r"\1", text.rstrip("; \n"))
    with suppress(json.JSONDecodeError):
        return json.loads(text)
    if len(text) > MAX_PYTHON_LENGTH:
        raise ValueError("above 1 MB it must be JSON or .npy")
    if "," not in text:  # It is a printed NumPy array, so insert the commas.
        prefix, bracket, elements = text.partition("[")
        text = prefix + bracket + PRINTED_ITEM_PATTERN.sub(r"\1,", elements.rstrip())
    with warnings.catch_warnings(action="ignore"):
        return _evaluate_node(ast.parse(textwrap.dedent(text), source))


def _evaluate_node(node: ast.AST | None) -> Any:
    """Evaluate `node` like `ast.literal_eval`, with some extensions.

    A bare name evaluates to its text, and a call such as `array([...])` to its first argument. A
    module or a dictionary evaluates to a dictionary of its values, keyed by position.
    """
    match node:
        case ast.Module(body=[*statements, ast.Expr(value=ast.Call(func=ast.Name(id="print")))]):
            return _evaluate_node(ast.Module(statements, []))
        case ast.Module(body=[ast.Expr(), ast.Expr(), *_] as statements):
            # Each line is one row. A trailing comma makes it a tuple of one element.
            rows = [_evaluate_node(getattr(statement, "value", None)) for statement in statements]
            return [row[0] if isinstance(row, tuple) and len(row) == 1 else row for row in rows]
        case ast.Module(body=items) | ast.Dict(values=items):
            return dict(enumerate(map(_evaluate_node, items)))
        case ast.Expr(value=value) | ast.Assign(value=value):
            return _evaluate_node(value)
        case ast.List(elts=items):
            return list(map(_evaluate_node, items))
        case ast.Tuple(elts=items):
            return tuple(map(_evaluate_node, items))
        case ast.Call(args=[ast.List() | ast.Tuple() as argument, *_]):
            return _evaluate_node(argument)
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Constant(value=bytes() as text):
            return text.decode()
        case ast.Constant() if node.value is ...:
            raise ValueError("NumPy has left some cells out as ...")
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError("it contains an expression that is not a literal")


def _iter_grids(value: Any) -> Iterator[list[Any]]:
    """Yield each list of rows that is nested in `value`."""
    if isinstance(value, dict):
        for item in value.values():
            yield from _iter_grids(item)
    elif isinstance(value, list | tuple) and value:
        has_string_rows = all(isinstance(row, str) for row in value) and max(map(len, value)) > 1
        if has_string_rows or all(map(_is_flat_sequence, value)):
            yield list(value)
        else:
            for item in value:
                yield from _iter_grids(item)


def _is_flat_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) and {list, tuple, dict}.isdisjoint(map(type, value))
