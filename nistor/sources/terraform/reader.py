"""Reads one root module, with its variables' files and the modules that it calls."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs, to_builtins

from nistor.errors import InputError, SourceError
from nistor.model import REFUSED, Problem, Report
from nistor.sources.common.files import problem_of, read_inside
from nistor.sources.common.records import MALFORMED, storable
from nistor.sources.terraform import google_module
from nistor.sources.terraform.expressions import MISUSE, Scope, not_given
from nistor.sources.terraform.modules import Module, Stack
from nistor.sources.terraform.resources import READERS, Reader
from nistor.sources.terraform.syntax import Block, parse, parts, word
from nistor.sources.terraform.values import LimitError, Run
from nistor.workspace.files import FileError, join, parse_json

MAX_DEPTH = 16
BIGQUERY = re.compile(r"bigquery|(?<![a-z])bq(?![a-z])", re.IGNORECASE)


class RootModule:
    """`folders` has the `.tf` files of each folder that bears on BigQuery."""

    def __init__(
        self, root: Path, folder: str, folders: Mapping[str, Sequence[str]], project: str | None
    ) -> None:
        self._stack = Stack(Run(), root, folder, project, self._load)
        self._folders = folders
        self._blocks: dict[str, list[Block]] = {}
        self.reports: list[Report] = []
        self.files: set[str] = set()

    def read(self, var_files: Sequence[str], variables: Mapping[str, Any]) -> None:
        stack, values = self._stack, dict[str, Any]()
        for file in var_files:
            with self._reading(Block("", (), file, 1), "its variables"):
                self.files.add(file)
                values |= self._variables(file)
        inputs = {name: (lambda v=value: v) for name, value in (values | dict(variables)).items()}
        self._walk(Module(stack, stack.folder, self._folder(stack.folder), inputs), 0)

    def _variables(self, file: str) -> dict[str, Any]:
        stack = self._stack
        text = read_inside(stack.root, file)
        if file.endswith(".json"):
            return parse_json(text, file, dict[str, Any])
        scope = Scope(stack.run, stack.root, stack.folder, file, not_given, {})
        return {name: scope.value(tree) for name, tree in parse(text, file).attributes.items()}

    def _walk(self, module: Module, depth: int) -> None:
        for block in module.blocks:
            shown = block if block.file or not module.caller else module.caller.block
            name = module.address + ".".join(block.labels)
            if block.type == "module":
                with self._reading(shown, f"{module.address}module.{block.labels[0]}"):
                    self._call(module, block, depth)
            elif block.type == "resource" and block.labels[:1] and block.labels[0] in READERS:
                with self._reading(shown, name):
                    instances = module.instances(block)
                    shared = set(self._stack.run.files)
                    for instance in instances:
                        with self._reading(shown, instance.address, shared):
                            self._resource(Reader(instance))

    def _call(self, module: Module, block: Block, depth: int) -> None:
        if self._load(module.folder, block) is None:
            if BIGQUERY.search(" ".join((_source(block), *block.labels, *block.attributes))):
                raise SourceError("its code is not in the workspace, so what it makes is not known")
            return
        if depth == MAX_DEPTH:
            raise LimitError(f"modules are nested more than {MAX_DEPTH} deep")
        for instance in module.instances(block):
            self._stack.run.spend(10_000)
            if instance.doubt:
                self._report(block, f"{instance.address}: {instance.doubt.why}")
            if called := instance.called():
                self._walk(called, depth + 1)

    def _resource(self, reader: Reader) -> None:
        report = reader.read()
        if reader.doubts:
            problem = reader.problem(str(reader.doubts[0]))
            self._report(reader.block, problem.message)
            # So that a change to what it reads is doubted too.
            scripts = (structs.replace(s, problems=(*s.problems, problem)) for s in report.scripts)
            report = structs.replace(report, scripts=tuple(scripts))
        self.reports.append(storable(_plain(report)))

    @contextmanager
    def _reading(self, block: Block, what: str, files: set[str] | None = None) -> Iterator[None]:
        run = self._stack.run
        run.files = set(files or ())
        try:
            yield
        except (SourceError, InputError, *MISUSE, *MALFORMED) as error:
            if isinstance(error, RecursionError):
                cause = "it is nested too deeply"
            elif isinstance(error, SourceError | InputError):
                cause = str(error)
            else:
                cause = "a value is missing, or of the wrong type"
            code = "limit_exceeded" if isinstance(error, LimitError) else "unsupported"
            line = error.line if isinstance(error, FileError) and not block.type else None
            self._report(replace(block, line=line or block.line), f"{what}: {cause}", code)
        self.files |= run.files

    def _report(self, block: Block, message: str, code: str = "unsupported") -> None:
        """An edit of a file that went into it is not understood either."""
        text = message[:500].encode(errors="replace").decode()
        others = (Problem(code, text, file) for file in sorted(self._stack.run.files))
        self.reports.append(Report(problems=(Problem(code, text, block.file, block.line), *others)))

    def _load(self, caller: str, block: Block) -> tuple[str, list[Block]] | None:
        source = _source(block)
        if google_module.SOURCE.search(source):
            return caller, parse(google_module.TEXT, "").blocks
        folder = join(caller, source)
        is_here = source.startswith(("./", "../")) or source in (".", "..")
        return (folder, self._folder(folder)) if is_here and folder in self._folders else None

    def _folder(self, folder: str) -> list[Block]:
        if folder not in self._blocks:
            blocks = self._blocks[folder] = []
            for file in sorted(self._folders[folder], key=_is_override):
                self.files.add(file)
                for block in self._parsed(file):
                    same = (b for b in blocks if (b.type, b.labels) == (block.type, block.labels))
                    if _is_override(file) and block.labels and (first := next(same, None)):
                        first.attributes |= block.attributes
                        kinds = {inner.type for inner in block.blocks}
                        first.blocks = [
                            b for b in first.blocks if b.type not in kinds
                        ] + block.blocks
                    else:
                        if block.labels[:1] and block.labels[0] in READERS and next(same, None):
                            message = f"{'.'.join(block.labels)} is declared twice"
                            twice = Problem(REFUSED, message, file, block.line)
                            self.reports.append(Report(problems=(twice,)))
                        blocks.append(block)
        return self._blocks[folder]

    def _parsed(self, file: str) -> list[Block]:
        if file.endswith(".json"):
            problem = Problem("unsupported", "Terraform's JSON syntax is not read", file)
            self.reports.append(Report(problems=(problem,)))
            return []
        try:
            blocks = parse(read_inside(self._stack.root, file), file).blocks
        except (FileError, RecursionError) as error:
            cause = error if isinstance(error, FileError) else FileError("it is nested too deeply")
            self.reports.append(Report(problems=(problem_of(cause, file),), unread=("",)))
            return []
        return [block for block in blocks if block.labels or block.type != "module"]


def _source(block: Block) -> str:
    term = parts(block.attributes["source"])[0]
    return word(term) if term.data == "string" else ""


def _is_override(file: str) -> bool:
    return f"_{posixpath.basename(file)}".endswith("_override.tf")


def _plain(report: Report) -> Any:
    """With plain strings in place of those that know their file."""
    return to_builtins(report, enc_hook=str)
