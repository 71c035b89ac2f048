"""The one expression language, for formula terms and for questions about a posterior.

Text becomes a tree of names, constants and calls from a fixed list. Nothing is ever handed to `eval`.
"""

from conjugant.expressions.arithmetic import FUNCTIONS, Linear, apply, constant_of, evaluate, linear_form
from conjugant.expressions.questions import ExpressionScope
from conjugant.expressions.syntax import TermFinder, parse
from conjugant.expressions.tree import Call, Constant, Name, Node, names_in, rewrite, unparse, walk

__all__ = [
    "FUNCTIONS",
    "Call",
    "Constant",
    "ExpressionScope",
    "Linear",
    "Name",
    "Node",
    "TermFinder",
    "apply",
    "constant_of",
    "evaluate",
    "linear_form",
    "names_in",
    "parse",
    "rewrite",
    "unparse",
    "walk",
]
