"""Reads a set of LookML files."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from msgspec.structs import replace

from nistor import ids
from nistor.model import Problem, Report, Script
from nistor.sources.common.names import qualify
from nistor.sources.lookml import dashboards, syntax
from nistor.sources.lookml.definitions import Library
from nistor.sources.lookml.projects import Projects
from nistor.sources.lookml.rendering import TABLE_NAME
from nistor.sources.lookml.views import Views, node_id
from nistor.workspace.files import FileError
from nistor.workspace.templates.variables import Variables

_VIEW = re.compile(r"\bview\s*:\s*\+?(\w+)")
_IS_YAML = re.compile(r"^-\s+dashboard\s*:", re.MULTILINE)


class LookML:
    def __init__(
        self, texts: Mapping[str, str | FileError], variables: Variables, template: Script
    ) -> None:
        """`template` has the defaults of every script."""
        self._texts, self._template = texts, template
        self._errors: dict[str, FileError] = {}
        self._dashboards: dict[str, list[dashboards.Dashboard]] = {}
        trees = {}
        for file, text in texts.items():
            found = _parsed(text, file) if isinstance(text, str) else text
            if isinstance(found, FileError):
                self._errors[file] = found
            elif isinstance(found, syntax.Node):
                trees[file] = found
            else:
                self._dashboards[file] = found
        doubts = {
            view: f"{file} may refine {view}, and could not be read"
            for file in self._errors
            for view in _VIEW.findall(str(texts[file]))
        }
        unreadable = [file for file in self._errors if not file.lower().endswith(".lookml")]
        library = Library(Projects(list(texts), trees, variables), unreadable)
        self.views = Views(library, template, doubts)

    def report(self) -> Report:
        scripts = [*dashboards.scripts(self._dashboards, self.views), *self._unread_files()]
        # What was in a file that can no longer be read is not gone.
        kinds = ("view", "explore", "dashboard", "datagroup", "test")
        return Report(
            scripts=(*scripts, *self.views.scripts()),
            problems=tuple(script.problems[0] for script in scripts if script.problems),
            unread=tuple({node_id(kind, file, ""): 0 for file in self._errors for kind in kinds}),
        )

    def _unread_files(self) -> Iterator[Script]:
        """Each stands as a reader of the tables and views that its text names."""
        defaults = self._template.default_project, self._template.default_dataset
        for file, error in self._errors.items():
            message = re.sub(rf"^{re.escape(file)}(:\d+)?: ", "", str(error))
            tables = {
                qualify(name, *defaults) for name in TABLE_NAME.findall(str(self._texts[file]))
            }
            tables |= self.views.named_in(str(self._texts[file]))
            yield replace(
                self._template,
                id=ids.asset_id("lookml", "file", file),
                type="lookml_view",
                file=file,
                depends_on=tuple(sorted(tables)),
                problems=(Problem("unsupported", message, file, error.line),),
            )


# The two sides of a check, and a server's runs, have most of their files in common.
@lru_cache(maxsize=16_384)
def _parsed(text: str, file: str) -> syntax.Node | list[dashboards.Dashboard] | FileError:
    try:
        if _IS_YAML.search(text) or (file.lower().endswith(".lookml") and "{" not in text):
            return dashboards.parse(text, file)
        return syntax.parse(text, file)
    except FileError as error:
        return error.with_traceback(None)
