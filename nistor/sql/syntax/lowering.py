"""Turns sqlglot's tree of an expression's skeleton into the engine's tree.

It visits sqlglot's nodes in the order of the text, and steps through the skeleton as it goes. That
tells it what each token stands for, and where each node starts and ends.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import Token

from nistor.sql.limits import StatementError
from nistor.sql.syntax.nodes import (
    PRECEDENCE,
    Between,
    Call,
    Case,
    Expression,
    Field,
    In,
    Is,
    Item,
    Literal,
    Name,
    NamedArgument,
    Node,
    Operation,
    StructOf,
    Subscript,
    Unary,
)

Arguments = dict[str, Any]

_BINARY = frozenset({exp.Or, exp.And, exp.EQ, exp.BitwiseAnd, exp.Add, exp.Mul})
# BigQuery's own families of functions, whose names have no case.
NAMESPACES = frozenset(
    {"AEAD", "AI", "BQ", "HLL_COUNT", "KEYS", "KLL_QUANTILES", "ML", "NET", "OBJ"}
)


def function_name(name: Name) -> str:
    text = name.text
    if "." not in text:
        return text.upper()
    prefix = "SAFE." if text[:5].upper() == "SAFE." else ""
    family = text[len(prefix) :].rpartition(".")[0].upper()
    return text.upper() if not family or family in NAMESPACES else prefix + text[len(prefix) :]


class Lowering:
    __slots__ = ("held", "next", "starts", "tokens")

    def __init__(self, tokens: Sequence[Token], held: Sequence[Any], starts: Sequence[int]) -> None:
        self.tokens = tokens
        self.held = held
        self.starts = starts
        self.next = 0

    def whole(self, tree: Any) -> Expression:
        lowered = self._lower(tree)
        if self.next != len(self.held):
            raise self._malformed()
        return lowered

    def _lower(self, tree: Any) -> Expression:
        kind, first = type(tree), self.next
        if kind is exp.Literal:
            self.next += 1
            operand: Expression = self.held[first]
            return operand
        if kind is exp.Paren:
            return self._between_tokens(tree.args["this"])
        if kind in _BINARY:
            return self._operation(tree)
        if kind not in _LOWER:
            raise self._malformed()
        return self._span(_LOWER[kind](self, tree.args), first, self.next)

    def _take(self) -> Any:
        self.next += 1
        return self.held[self.next - 1]

    def _after_token(self, tree: Any) -> Expression:
        self.next += 1
        return self._lower(tree)

    def _between_tokens(self, tree: Any) -> Expression:
        lowered = self._after_token(tree)
        self.next += 1
        return lowered

    def _span[N: Node](self, node: N, first: int, end: int) -> N:
        node.at = self.tokens[self.starts[first]].start
        node.end = self.tokens[self.starts[end] - 1].end + 1
        return node

    def _malformed(self) -> StatementError:
        at = self.tokens[self.starts[0]].start
        return StatementError("syntax_error", "Malformed expression", at)

    def _operation(self, tree: Any) -> Expression:
        """Walks the left edge in a loop, since `a + b + ...` can be thousands long."""
        rights = []
        while type(tree) in _BINARY:
            rights.append(tree.args.get("expression"))
            tree = tree.args["this"]
        # Where each operand starts, and where one more would.
        bounds = [self.next]
        operators, operands = [], [self._lower(tree)]
        for right in reversed(rights):
            operators.append(self._take())
            bounds.append(self.next)
            operands.append(self._lower(right))
        bounds.append(self.next + 1)
        return self._grouped(operators, operands, bounds)

    def _grouped(
        self, operators: list[str], operands: list[Expression], bounds: list[int]
    ) -> Expression:
        """Splits a chain at its loosest operators. sqlglot has the four bitwise levels as one."""
        if not operators:
            return operands[0]
        if len(operators) > 1:
            levels = [PRECEDENCE[operator] for operator in operators]
            loosest = min(levels)
            cuts = [at + 1 for at, level in enumerate(levels) if level == loosest]
            operands = [
                self._grouped(operators[a : b - 1], operands[a:b], bounds[a : b + 1])
                for a, b in pairwise([0, *cuts, len(operands)])
            ]
            operators = [operators[cut - 1] for cut in cuts]
        return self._span(Operation(operators, operands), bounds[0], bounds[-1] - 1)

    def _call(self, args: Arguments) -> Call:
        name, modifiers = self._take(), self.held[self.next] or []
        arguments = []
        for argument in args["expressions"]:
            lowered: Any = self._after_token(argument)
            if type(lowered) is list:
                modifiers += lowered
            else:
                arguments.append(lowered)
        self.next += 1 if args["expressions"] else 2
        return Call(function_name(name), name, arguments, modifiers or ())

    def _window(self, args: Arguments) -> Expression:
        call = self._lower(args["this"])
        if not isinstance(call, Call):
            raise self._malformed()
        self.next += 1
        call.window = self._take()
        return call

    def _dot(self, args: Arguments) -> Expression:
        base, member = self._lower(args["this"]), args["expression"]
        self.next += 1
        if isinstance(member, exp.Anonymous):
            call = self._call(member.args)
            call.arguments.insert(0, base)
            return call
        if not isinstance(member, exp.Identifier):
            raise self._malformed()
        return Field(base, self._take())

    def _bracket(self, args: Arguments) -> Expression:
        return Subscript(self._lower(args["this"]), self._between_tokens(args["expressions"][0]))

    def _case(self, args: Arguments) -> Expression:
        self.next += 1
        case = Case(self._lower(args["this"]) if args.get("this") else None, [], [], None)
        for branch in args["ifs"]:
            case.tests.append(self._after_token(branch.args.get("this")))
            case.results.append(self._after_token(branch.args.get("true")))
        if args.get("default"):
            case.otherwise = self._after_token(args["default"])
        self.next += 1
        if not case.tests:
            raise self._malformed()
        return case

    def _tuple(self, args: Arguments) -> Expression:
        values = [self._after_token(part) for part in args["expressions"]]
        self.next += 1
        return StructOf([Item(value, "", "", at=value.at, end=value.end) for value in values], None)

    def _named_argument(self, args: Arguments) -> Expression:
        name = self._take()
        if not isinstance(name, Name):
            raise self._malformed()
        return NamedArgument(name.text.lower(), self._after_token(args["expression"]))

    def _unary(self, args: Arguments) -> Expression:
        operators, value = self._take(), self._lower(args["this"])
        match value:
            case Literal(type="INT64" | "FLOAT64") if operators == ["-"] and value.text[0] != "-":
                return Literal(value.type, f"-{value.text}")
        return Unary(operators, value)

    def _is(self, args: Arguments) -> Expression:
        return Is(self._lower(args["this"]), self._take(), self._take())

    def _in(self, args: Arguments) -> Expression:
        value, (negated, operator) = self._lower(args["this"]), self._take()
        self.next += 3
        return In(value, negated, operator, **self.held[self.next - 2])

    def _between(self, args: Arguments) -> Expression:
        value, negated, low = self._lower(args["this"]), self._take(), self._lower(args["low"])
        return Between(value, negated, low, self._after_token(args["high"]))


_LOWER: dict[type, Callable[[Lowering, Arguments], Expression]] = {
    exp.Anonymous: Lowering._call,
    exp.Window: Lowering._window,
    exp.Dot: Lowering._dot,
    exp.Bracket: Lowering._bracket,
    exp.Case: Lowering._case,
    exp.Tuple: Lowering._tuple,
    exp.Kwarg: Lowering._named_argument,
    exp.Neg: Lowering._unary,
    exp.Not: Lowering._unary,
    exp.Is: Lowering._is,
    exp.In: Lowering._in,
    exp.Between: Lowering._between,
}
