"""Jinja's sandbox, with each operation weighed and with unknown values passed through."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from typing import Any, NoReturn

from jinja2 import Undefined, nodes
from jinja2.ext import Extension
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import missing

from nistor.workspace.templates.limits import (
    MAX_TAGS,
    TemplateError,
    check_call,
    check_operator,
    exceeded,
    weigh,
)
from nistor.workspace.templates.rewrite import HOOKS, Rewriter, compare, made
from nistor.workspace.templates.unknowns import RUN, Unknown, ask, derived

# These are for HTML, give another answer each time, or have a cost that is hard to bound.
_LEFT_OUT = ("urlize", "wordwrap", "striptags", "pprint", "random", "xmlattr")
_BARRED_METHODS = {"encode", "translate", "maketrans", "expandtabs", "to_bytes", "fromkeys"}
# They take an unknown as they take any other value.
_KEEPING = {"default", "d"}
_SAME_TEXT = {"string", "safe", "trim", "int", "float", "list"}
_OPERATIONS = {"+": "plus", "-": "minus", "*": "times", "/": "over", "//": "div", "%": "mod"}


def _undefined(
    hint: str | None = None, obj: Any = missing, name: Any = None, exc: Any = None
) -> Undefined:
    """Only a variable is unknown. A key that a known value lacks is undefined, as in Jinja."""
    if hint is None and obj is missing and name:
        return Unknown(name, name)
    return Undefined(hint, obj, name)


class Environment(SandboxedEnvironment):
    intercepted_binops = frozenset(SandboxedEnvironment.default_binop_table)
    intercepted_unops = frozenset(SandboxedEnvironment.default_unop_table)

    def __init__(
        self, filters: Mapping[str, Callable[..., Any]], extensions: Iterable[type[Extension]]
    ) -> None:
        super().__init__(
            extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols", *extensions],
            keep_trailing_newline=True,
            optimized=False,
        )
        self.undefined = _undefined  # type: ignore[assignment]
        del self.globals["lipsum"]
        kept = {name: f for name, f in self.filters.items() if name not in _LEFT_OUT}
        self.filters = {name: _filter(name, f) for name, f in {**kept, **filters}.items()} | HOOKS
        self.tests = {name: _test(name, test) for name, test in self.tests.items()}

    def rewritten(self, text: str, has_lines: bool) -> nodes.Template:
        if text.count("{{") + text.count("{%") > MAX_TAGS:
            raise exceeded(MAX_TAGS, "tags")
        tree: nodes.Template = Rewriter(self.filters, has_lines).visit(self.parse(text))
        tree.set_environment(self)
        tree.set_lineno(1)
        return tree

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        is_barred = attr in _BARRED_METHODS and callable(value) and not isinstance(obj, Unknown)
        return not is_barred and super().is_safe_attribute(obj, attr, value)

    def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
        raise TemplateError(f"A template may not use the attribute `{attribute[:80]}`", "refused")

    def getattr(self, obj: Any, attribute: str) -> Any:
        if attribute.startswith("__"):
            self.unsafe_undefined(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, Unknown):
            return derived(argument, "key")
        return super().getitem(obj, argument)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if (safe := super().wrap_str_format(value)) is None:
            return None

        def bounded(*args: Any, **kwargs: Any) -> str:
            check_call("format", value.__self__, args, kwargs)
            return safe(*args, **kwargs)

        return bounded

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        RUN.get().budget.spend(weigh((args, kwargs)))
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        unknown = _first_unknown(args)
        if unknown is not None and (isinstance(owner, str) or function is self.globals["range"]):
            return derived(unknown, name, owner, *args)
        if isinstance(owner, str) and name == "join" and args:
            args = ([str(each) if isinstance(each, Unknown) else each for each in args[0]],)
            check_call(name, args[0], [owner], {})
        elif isinstance(owner, str):
            check_call(name, owner, args, kwargs)
        elif isinstance(owner, list | dict) and name not in ("append", "get", "update"):
            weigh(owner)
        return made(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        check_operator(operator, left, right)
        unknown = _first_unknown((left, right))
        if unknown is None or (operator == "%" and isinstance(left, str)):
            return made(super().call_binop(context, operator, left, right))
        if operator == "+" and (isinstance(left, str) or isinstance(right, str)):
            return made(f"{left}{right}")
        if operator == "+" and (isinstance(left, list) or isinstance(right, list)):
            return made([*left, *right])
        return derived(unknown, _OPERATIONS.get(operator, "power"), left, right)

    def call_unop(self, context: Context, operator: str, arg: Any) -> Any:
        if isinstance(arg, Unknown):
            return derived(arg, _OPERATIONS[operator])
        return super().call_unop(context, operator, arg)


def _first_unknown(values: Iterable[object]) -> Unknown | None:
    return next((value for value in values if isinstance(value, Unknown)), None)


def _filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    start = int(hasattr(function, "jinja_pass_arg"))  # Jinja then passes something of its own

    @wraps(function)
    def bounded(*args: Any, **kwargs: Any) -> Any:
        value, *others = args[start:]
        if isinstance(value, Unknown) and name not in _KEEPING:
            return value if name in _SAME_TEXT else derived(value, name, *others, *kwargs.items())
        check_call(name, value, others, kwargs)
        result = function(*args, **kwargs)
        if isinstance(result, Iterator):  # it cannot be weighed until it is a list
            result = [made(item) for item in result]
        return made(result)

    return bounded


def _test(name: str, function: Any) -> Callable[..., Any]:
    start = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def bounded(*args: Any, **kwargs: Any) -> Any:
        value, *others = args[start:]
        RUN.get().budget.step()
        weigh((value, others))
        if name in ("eq", "==", "equalto", "in") and others:
            return compare(value, "in" if name == "in" else "eq", others[0])
        if not isinstance(value, Unknown):
            if isinstance(value, str) and name in ("odd", "even", "divisibleby"):
                return False  # Jinja would apply `%`, which pads text
            return function(*args, **kwargs)
        if name == "undefined":
            return not ask(value, "is defined")
        return ask(value, " ".join(["is", name, *map(repr, others)]))

    return bounded
