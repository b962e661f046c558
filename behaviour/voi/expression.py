"""Arithmetic read from text. The text is parsed into a tree of known operations and never run."""

import ast
import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from behaviour.problems import InputError, refuse

MAX_LENGTH = 1000
MAX_DEPTH = 40

FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "max": np.maximum,
    "min": np.minimum,
    "sigmoid": expit,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.USub: "negative",
    ast.UAdd: "positive",
}
_OPERATIONS: dict[str, np.ufunc] = FUNCTIONS | {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "negative": np.negative,
    "positive": np.positive,
}
_GRAMMAR = f"Use numbers, names, brackets, + - * / ** and the functions {', '.join(FUNCTIONS)}."


@dataclass(frozen=True)
class Expression:
    """A number or a name (with no operands), or an operation on its operands."""

    head: str | float
    operands: tuple["Expression", ...] = ()

    def evaluate(self, names: Mapping[str, Any]) -> Any:
        if not isinstance(self.head, str):
            return self.head
        if not self.operands:
            return names[self.head]
        return _OPERATIONS[self.head](*(operand.evaluate(names) for operand in self.operands))

    @property
    def size(self) -> int:
        """Nodes in the tree."""
        return 1 + sum(operand.size for operand in self.operands)

    def names(self) -> Counter[str]:
        """How often each name occurs."""
        if self.operands:
            return sum((operand.names() for operand in self.operands), Counter())
        return Counter([self.head] if isinstance(self.head, str) else [])

    def names_in_abs(self) -> Counter[str]:
        """How often each name is the whole argument of `abs`."""
        if self.head == "abs" and self.operands and not self.operands[0].operands:
            return self.names()
        return sum((operand.names_in_abs() for operand in self.operands), Counter())

    def offsets(self) -> set[str]:
        """Names that are added to, or subtracted from, all the rest."""
        if not self.operands:
            return set(self.names())
        if self.head in ("+", "-", "negative", "positive"):
            return set().union(*(operand.offsets() for operand in self.operands))
        return set()


def parse(text: str, names: Collection[str]) -> Expression:
    """Read `text`, which may use only `names`; `^` and `**` both mean a power."""
    if len(text) > MAX_LENGTH:
        raise refuse(
            f"The formula has {len(text):,} characters.", f"Shorten it to {MAX_LENGTH:,} or fewer."
        )
    source = " ".join(text.replace("^", "**").split())
    if "#" in source:  # the parser would drop the rest as a comment
        raise _unreadable(text)
    try:
        with warnings.catch_warnings(action="error"):
            tree = ast.parse(source, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _unreadable(text) from None
    return _translate(tree.body, names, text, depth=1)


def _translate(node: ast.expr, names: Collection[str], text: str, depth: int) -> Expression:
    if depth > MAX_DEPTH:
        raise refuse(f"The formula nests more than {MAX_DEPTH} operations deep.", "Simplify it.")
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            if abs(number) > 1e300:
                raise refuse(f"A number in {text!r} is too large.", "Keep numbers below 1e300.")
            return Expression(float(number))
        case ast.Name(name) if name in names:
            return Expression(name)
        case ast.Name(name):
            raise refuse(
                f"The formula {text!r} uses the undeclared name {name!r}.",
                f"Add it to `parameters`, or use one of: {', '.join(names)}.",
            )
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            head, operands = _OPERATORS[type(operator)], [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            head, operands = _OPERATORS[type(sign)], [operand]
        case ast.Call(ast.Name(head), operands, []) if head in FUNCTIONS:
            if len(operands) != FUNCTIONS[head].nin:
                raise refuse(
                    f"In {text!r}, {head} has {len(operands)} arguments.",
                    f"Give it {FUNCTIONS[head].nin}.",
                )
        case _:
            raise _unreadable(text)
    return Expression(head, tuple(_translate(each, names, text, depth + 1) for each in operands))


def _unreadable(text: str) -> InputError:
    return refuse(f"The formula {text!r} is not arithmetic that voi7t can read.", _GRAMMAR)
