"""Evaluates Terraform's expressions and templates."""

import math
import operator
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from nistor.sources.common.files import is_open, parse_yaml, read_inside
from nistor.sources.terraform import functions, syntax
from nistor.sources.terraform.syntax import Piece, Tree, parts, word
from nistor.sources.terraform.values import (
    EvaluationError,
    Lazy,
    LimitError,
    Run,
    Set,
    Text,
    Unknown,
    derived,
    pairs,
)
from nistor.workspace.files import FileError, as_prefix, join, walk

# What Python raises where Terraform would find a wrong type, or a missing key.
MISUSE = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError)

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_ARITHMETIC |= {"%": math.fmod, "<": operator.lt, ">": operator.gt}
_ARITHMETIC |= {"<=": operator.le, ">=": operator.ge}
_LITERALS = {"true": True, "false": False, "null": None}
_ENDS = {"if": "endif", "for": "endfor"}


@dataclass(frozen=True)
class Scope:
    run: Run
    root: Path
    folder: str  # of the root module, from which relative paths start
    file: str
    outer: Callable[[str], Any]
    names: Mapping[str, Any]

    def within(self, names: Mapping[str, Any]) -> Scope:
        return replace(self, names={**self.names, **names})

    def value(self, tree: Tree) -> Any:
        self.run.step()
        inner = parts(tree)
        match tree.data:
            case "expr_term":
                return self.value(inner[0])
            case "int_lit" | "float_lit":
                return _number(word(tree))
            case "literal_value":
                return _LITERALS[word(tree)]
            case "identifier":
                name = word(tree)
                return self.names[name] if name in self.names else self.outer(name)
            case "string":
                return self._template(list(syntax.quoted(tree)), is_one_line=True)
            case "heredoc_template" | "heredoc_template_trim":
                return self._template(syntax.heredoc(tree))
            case "tuple":
                return list(map(self.value, inner))
            case "object":
                return {self.key(key): self.value(item) for key, item in map(parts, inner)}
            case "get_attr_expr_term" | "index_expr_term":
                return self._member(self.value(inner[0]), inner[1])
            case "attr_splat_expr_term" | "full_splat_expr_term":
                return self._splat(self.value(inner[0]), parts(inner[1]))
            case "conditional":
                if isinstance(test := self.value(inner[0]), Unknown):
                    return derived(test, "choice")
                return self.value(inner[1 if _is_true(test) else 2])
            case "unary_op":
                if isinstance(operand := self.value(inner[0]), Unknown):
                    return derived(operand, "not")
                return not _is_true(operand) if word(tree) == "!" else -_number(operand)
            case "binary_op":
                sign, right = parts(inner[1])
                return self._binary(self.value(inner[0]), word(sign), right)
            case "for_tuple_expr" | "for_object_expr":
                return self._for(tree, inner)
            case "function_call":
                return self._call(inner)
        return Unknown("expression", "an expression of this form is not evaluated")

    def key(self, key: Tree) -> str:
        (term,) = parts(key)
        if term.data == "keyword":
            return word(term)
        first = term.children[0]
        is_bare = term.data == "expr_term" and getattr(first, "data", "") == "identifier"
        return word(first) if is_bare else self.run.text(self.value(term))

    def _member(self, owner: Any, step: Tree) -> Any:
        if step.data == "short_index":
            key: Any = int(step.children[-1])
        else:
            key = (word if step.data == "get_attr" else self.value)(parts(step)[0])
        if isinstance(owner, Unknown):
            return Unknown(f"{owner.name}.{self.run.text(key)}"[:200], owner.why)
        if isinstance(owner, dict) and isinstance(key, str) and key in owner:
            return owner[key]
        if unknown := next(self.run.unknowns(key), None):
            return derived(unknown, "key")
        if isinstance(owner, Lazy):
            return owner.get(key)
        if isinstance(owner, list):
            return owner[int(key)]
        if not isinstance(owner, dict) or self.run.text(key) not in owner:
            raise EvaluationError(f"there is no attribute `{str(key)[:80]}`")
        return owner[self.run.text(key)]

    def _splat(self, owner: Any, steps: list[Tree]) -> Any:
        if isinstance(owner, Unknown):
            return derived(owner, "each")
        items = owner if isinstance(owner, list) else [] if owner is None else [owner]
        for step in steps:
            items = [self._member(item, step) for item in items]
        return items

    def _binary(self, left: Any, sign: str, other: Tree) -> Any:
        if (sign, left) in (("&&", False), ("||", True)):
            return left
        right = self.value(other)
        if (sign, right) in (("&&", False), ("||", True)):
            return right
        # A variable that must be given is seldom given as null.
        is_given = None in (left, right) and all(
            not u.why for u in self.run.unknowns([left, right])
        )
        if not is_given and (unknown := next(self.run.unknowns([left, right]), None)):
            return derived(unknown, "result")
        if sign in ("==", "!="):
            return (left == right) == (sign == "==")
        if sign in ("&&", "||"):
            return _is_true(right)
        result = _ARITHMETIC[sign](_number(left), _number(right))
        return result if isinstance(result, bool) else _number(result)

    def _turns(self, names: Sequence[str], collection: Any) -> Iterator[Scope]:
        for pair in pairs(collection):
            self.run.step()
            yield self.within(dict(zip(names, pair[-len(names) :], strict=True)))

    def _for(self, tree: Tree, inner: list[Tree]) -> Any:
        *names, source = parts(inner[0])
        if isinstance(collection := self.value(source), Unknown):
            return derived(collection, "each")
        condition = parts(inner.pop())[0] if inner[-1].data == "for_cond" else None
        rows = []
        for scope in self._turns(list(map(word, names)), collection):
            if isinstance(test := condition is None or scope.value(condition), Unknown):
                return derived(test, "each")
            if _is_true(test):
                rows.append(list(map(scope.value, inner[1:])))
        if tree.data == "for_tuple_expr":
            return [row[0] for row in rows]
        if "..." not in tree.children:
            return {self.run.text(key): item for key, item in rows}
        groups: dict[str, list[Any]] = {}
        for key, item in rows:
            groups.setdefault(self.run.text(key), []).append(item)
        return groups

    def _call(self, inner: list[Tree]) -> Any:
        listed = inner.pop() if inner[-1].data == "arguments" else None
        name, trees = "::".join(map(word, inner)), parts(listed) if listed else []
        if name in ("try", "can"):
            return self._attempt(name, trees)
        arguments = list(map(self.value, trees))
        if listed and "..." in listed.children and not isinstance(arguments[-1], Unknown):
            arguments += arguments.pop()
        if name not in ("file", "fileexists", "fileset", "templatefile", "yamldecode"):
            return functions.call(self.run, name, arguments)
        if name == "yamldecode" and isinstance(arguments[0], str):
            return parse_yaml(str(arguments[0]), getattr(arguments[0], "file", self.file))
        needed = arguments if name == "fileset" else arguments[0]
        unknowns = (*self.run.unknowns(needed), *(a for a in arguments if isinstance(a, Unknown)))
        if unknowns:
            return derived(unknowns[0], name)
        return self.from_files(name, *arguments)

    def _attempt(self, name: str, trees: list[Tree]) -> Any:
        for tree in trees:
            try:
                value = self.value(tree)
            except FileError as error:
                if error.code in ("refused", "limit_exceeded"):
                    raise
            except (EvaluationError, *MISUSE):
                continue
            else:
                is_unknown = isinstance(value, Unknown)
                return value if name == "try" else derived(value, name) if is_unknown else True
        if name == "try":
            raise EvaluationError("no argument of `try` has a value")
        return False

    def rendered(self, template: Any, names: Mapping[str, Any]) -> Any:
        if isinstance(template, Unknown):
            return template
        file, line = (template.file, template.lines[0]) if isinstance(template, Text) else ("", 1)
        scope = Scope(self.run, self.root, self.folder, file, not_given, names)
        return scope._template(syntax.template(str(template), line))

    def from_files(self, name: str, relative: str, given: Any = None) -> Any:
        path = join(self.folder, relative)
        if path and (path.startswith("~") or not is_open(self.root, path)):
            raise FileError(f"{path[:200]} is hidden or outside the workspace", "refused")
        if name == "fileexists":
            return (self.root / path).is_file()
        if name == "fileset":
            files = walk(self.root, path, ("",)).files
            self.run.spend(1000 * len(files))
            return Set(_matching([file.removeprefix(as_prefix(path)) for file in files], given))
        self.run.files.add(path)
        text = read_inside(self.root, path).replace("\r\n", "\n")
        self.run.spend(len(text))
        return Text.at(text, path) if name == "file" else self.rendered(Text.at(text, path), given)

    def _template(self, pieces: list[Piece], is_one_line: bool = False) -> Any:
        if [piece.kind for piece in pieces] == ["value"]:
            return self.value(pieces[0].content)
        texts: list[str] = []
        lines, is_blank, size = [pieces[0].line if pieces else 1], True, 0
        for text, line, is_literal in self._written(pieces):
            self.run.spend(len(text))
            if (size := size + len(text)) > syntax.MAX_CHARACTERS * 10:
                raise LimitError("it makes too much text")
            texts.append(text)
            for index, part in enumerate(text.split("\n")):
                own = line + index * (is_literal and not is_one_line)
                if index:
                    lines.append(own)
                elif is_blank and part.strip():
                    lines[-1] = own
                is_blank = (is_blank or index > 0) and not part.strip()
        return Text.at("".join(texts), self.file, tuple(lines))

    def _written(self, pieces: list[Piece]) -> Iterator[tuple[str, int, bool]]:
        """Each text with its line, and whether it is the file's own."""
        at = 0
        while at < len(pieces):
            self.run.step()
            piece, at = pieces[at], at + 1
            if piece.kind == "text":
                yield piece.content, piece.line, True
                continue
            if piece.content is None:
                raise EvaluationError(f"a template has an `{piece.kind}` that closes nothing")
            value = self.value(piece.content)
            if piece.kind == "value":
                yield self.run.text(value), piece.line, False
                continue
            body, otherwise, at = _bodies(pieces, at, _ENDS[piece.kind])
            if isinstance(value, Unknown):
                yield self.run.text(derived(value, piece.kind)), piece.line, False
            elif piece.kind == "if":
                yield from self._written(body if _is_true(value) else otherwise)
            else:
                for scope in self._turns(piece.names, value):
                    yield from scope._written(body)


def _bodies(pieces: list[Piece], start: int, end: str) -> tuple[list[Piece], list[Piece], int]:
    """A directive's text, that of its `else`, and where the rest begins."""
    depth, middle = 0, None
    for at in range(start, len(pieces)):
        kind = pieces[at].kind
        if not depth and kind == end:
            return pieces[start : middle or at], pieces[(middle or at) + 1 : at], at + 1
        middle = at if not depth and kind == "else" else middle
        depth += (kind in _ENDS) - (kind in _ENDS.values())
    raise EvaluationError(f"a template lacks an `{end}`")


def _matching(files: list[str], pattern: str) -> list[str]:
    before, brace, rest = pattern.partition("{")
    choices, _, after = rest.partition("}")
    patterns = [f"/{posixpath.normpath(before + each + after)}" for each in choices.split(",")]
    if "{" in after or pattern.count("*") > 6 or (brace and len(patterns) > 100):
        raise LimitError("a pattern of `fileset` is too intricate")
    spec = GitIgnoreSpec.from_lines(patterns)
    # To git, a pattern that fits a folder also fits all that is in it.
    depths = {each.count("/") - 1 for each in patterns}
    return [f for f in spec.match_files(files) if "**" in pattern or f.count("/") in depths]


def not_given(name: str) -> Any:
    raise EvaluationError(f"`{name}` is not given here")


def _is_true(value: Any) -> bool:
    return value in (True, "true")


def _number(value: Any) -> int | float:
    """Within a float's range, so that no product grows without end."""
    number = float(value)
    return int(number) if number.is_integer() and abs(number) < 2**63 else number
