"""Renders Jinja that may be a stranger's: each arm of it, and the file's line for each line."""

import posixpath
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, cast

from jinja2 import BaseLoader, Template, TemplateNotFound, TemplateSyntaxError
from jinja2.environment import TemplateModule
from jinja2.ext import Extension

from nistor.workspace.files import FileError, join, read_source_text
from nistor.workspace.templates.environment import Environment
from nistor.workspace.templates.limits import MAX_ARMS, MAX_OUTPUT, Budget, TemplateError, exceeded
from nistor.workspace.templates.unknowns import RUN, Run

Names = Mapping[str, Any]


@dataclass(frozen=True)
class Arm:
    """What a template writes for one answer to each condition that has no value."""

    sql: str
    # The file's line for each line of `sql`. A macro's or an include's text has that of its tag.
    lines: tuple[int, ...]
    answers: Mapping[str, bool]


@dataclass(frozen=True)
class Rendered:
    arms: tuple[Arm, ...]  # they differ; in the first, a name with no value counts as false
    missing: Counter[str]  # the variables that had no value, and how often each was used
    included: frozenset[str]  # the files that it includes or imports
    errors: tuple[TemplateError, ...]  # why some arms, or all, are not here
    handed: frozenset[str] = frozenset()  # the texts given to functions that are not known
    absent: frozenset[str] = frozenset()  # where it looked for a file to include, in vain


class Sandbox:
    """Reads no file outside `root`, no hidden file, and nothing of the process.

    A name that a template is not given is an `Unknown`, and a function may return one too.
    Templates can reach each public attribute of what they are given, so give them plain values.
    """

    def __init__(
        self,
        root: Path,
        filters: Mapping[str, Callable[..., Any]] | None = None,
        extensions: Iterable[type[Extension]] = (),
    ) -> None:
        self._root = root.resolve()
        self._environment = Environment(filters or {}, extensions)
        self._environment.loader = _Loader(self._include)
        self._environment.cache = None  # a name means another file from another folder
        self._compiled: dict[tuple[str, bool], Template] = {}

    def render(self, text: str, file: str, names: Callable[[], Names]) -> Rendered:
        """Never raises. `names` is called for each arm, so that each starts afresh."""
        budget, folders = Budget(), tuple(map(str, PurePosixPath(file).parents))
        arms: dict[str, Arm] = {}
        missing: Counter[str] = Counter()
        included: set[str] = set()
        handed: set[str] = set()
        absent: set[str] = set()
        errors: dict[str, TemplateError] = {}
        # A condition is turned over once at each place, so the work grows with their number.
        pending: list[dict[str, bool]] = [{}]
        seen: set[tuple[str, int]] = set()
        for count, forced in enumerate(pending):
            if count == MAX_ARMS:
                errors[""] = exceeded(MAX_ARMS, "arms; give its conditions values")
                break
            run = Run(budget, forced, folders)
            token = RUN.set(run)
            try:
                arm = self._arm(text, names(), run)
                arms.setdefault(arm.sql, arm)
            except Exception as cause:
                error = _explained(cause, run.line)
                errors.setdefault(str(error), error)
                if error.code in ("limit_exceeded", "refused"):
                    return Rendered((), missing, frozenset(included | run.included), (error,))
            finally:
                RUN.reset(token)
            missing |= run.missing
            included |= run.included
            handed |= run.handed
            absent |= run.absent
            before: dict[str, bool] = {}
            for condition, answer in run.answers.items():
                if (places := run.places.get(condition, set())) - seen:
                    seen |= places
                    pending.append(before | forced | {condition: not answer})
                before[condition] = answer
        return Rendered(
            tuple(arms.values()),
            missing,
            frozenset(included),
            tuple(errors.values()),
            frozenset(handed),
            frozenset(absent),
        )

    def macros(self, text: str, names: Names) -> dict[str, Any]:
        """The macros and variables that `text` defines. Call it only from within `render`.

        The macros look up other names in `names` when they run, so it may be filled in later.
        """
        template = self._compile(text, has_lines=False)
        context = template.new_context(self._with_builtins(names), shared=True)
        TemplateModule(template, context)
        return context.get_exported()

    def check(self, text: str) -> TemplateError | None:
        """Why the text is not valid Jinja, if it is not."""
        token = RUN.set(Run(Budget(), {}))
        try:
            self._compile(text, has_lines=False)
        except Exception as cause:
            return _explained(cause, 1)
        finally:
            RUN.reset(token)
        return None

    def _arm(self, text: str, names: Names, run: Run) -> Arm:
        template = self._compile(text, has_lines=True)
        context = template.new_context(self._with_builtins(names), shared=True)
        pieces: list[str] = []
        lines, is_blank, size = [1], True, 0
        for piece in template.root_render_func(context):
            if (size := size + len(piece)) > MAX_OUTPUT:
                raise exceeded(MAX_OUTPUT, "characters of output")
            pieces.append(piece)
            for index, part in enumerate(piece.split("\n")):
                line = run.line + index * run.is_literal
                if index:
                    lines.append(line)
                    is_blank = True
                if is_blank and part.strip():
                    lines[-1], is_blank = line, False
        return Arm("".join(pieces), tuple(lines), run.answers)

    def _with_builtins(self, names: Names) -> Any:
        return ChainMap(cast(MutableMapping[str, Any], names), self._environment.globals)

    def _compile(self, text: str, has_lines: bool) -> Template:
        if (text, has_lines) not in self._compiled:
            tree = self._environment.rewritten(text, has_lines)
            self._compiled[text, has_lines] = self._environment.from_string(tree)
        return self._compiled[text, has_lines]

    def _include(self, name: str) -> Template:
        """Looks in each folder from the file's own up to the workspace."""
        run = RUN.get()
        run.budget.step()
        paths = [join(folder, name) for folder in run.folders]
        if posixpath.isabs(paths[0]) or not _is_open(paths[0]):
            raise _refused(name)
        for path in filter(_is_open, paths):
            if (real := (self._root / path).resolve()).is_file():
                inside = real.is_relative_to(self._root) and real.relative_to(self._root)
                if not inside or not _is_open(inside.as_posix()):
                    raise _refused(name)
                run.included.add(path)
                text = read_source_text(self._root, path, MAX_OUTPUT)
                run.budget.spend(len(text))
                try:
                    return self._compile(text, has_lines=False)
                except TemplateSyntaxError as error:
                    raise TemplateError(f"{path}:{error.lineno}: {error.message}") from None
            run.absent.add(path)
        raise TemplateNotFound(name)


class _Loader(BaseLoader):
    def __init__(self, include: Callable[[str], Template]) -> None:
        self._include = include

    def load(self, environment: Any, name: str, globals: Any = None) -> Template:
        template = self._include(str(name))
        template._module = None  # Jinja would keep an import's state for the next file
        return template


def _is_open(path: str) -> bool:
    """Whether it is neither hidden nor, by `..`, outside."""
    return not any(part.startswith(".") for part in path.split("/"))


def _refused(name: str) -> TemplateError:
    cause = f"A template may not read `{name[:200]}`, which is hidden or outside the workspace"
    return TemplateError(cause, "refused")


def _explained(error: Exception, line: int) -> TemplateError:
    if isinstance(error, TemplateError | FileError):
        return TemplateError(str(error), error.code, line)
    if isinstance(error, TemplateSyntaxError):
        is_extension = (error.message or "").startswith(("Encountered unknown tag", "No test"))
        code = "unreadable" if is_extension else "invalid"
        return TemplateError(f"Not valid Jinja: {error.message}", code, error.lineno)
    if isinstance(error, TemplateNotFound):
        return TemplateError(f"The template includes `{error.name}`, which is not there", line=line)
    if isinstance(error, RecursionError | SyntaxError | MemoryError):
        return TemplateError("The template is nested too deeply", "limit_exceeded", line)
    if isinstance(error, OverflowError):
        return TemplateError(f"The template is too large: {error}", "limit_exceeded", line)
    return TemplateError(f"The template fails: {error}"[:300], line=line)
