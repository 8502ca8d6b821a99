"""The files of a dbt project and of the packages that are installed in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from nistor.model import Problem
from nistor.sources.common.files import is_open, problem_of, read_inside, read_yaml
from nistor.sources.dbt.artifacts import PROJECT_FILE, project_folders, seed_folders
from nistor.workspace.files import FileError, as_prefix, join, walk

Settings = dict[str, Any]

_BLOCK = re.compile(
    r"\{#.*?(?:#\}|\Z)|\{%-?\s*(?P<kind>macro|test|data_test|snapshot)\s+(?P<name>\w+)"
    r"(?P<rest>.*?)(?:(?P<end>\{%-?)\s*end(?P=kind)\s*-?%\}|\Z)",
    re.DOTALL,
)
_SYNONYMS = {"project": "database", "dataset": "schema", "pre_hook": "pre-hook"}
_SYNONYMS |= {"post_hook": "post-hook", "target_project": "target_database"}
_SYNONYMS |= {"target_dataset": "target_schema"}
_ONLY_MACROS = re.compile(r"/dbt[-_]utils\b")
_MAPS = {"meta", "labels", "grants", "contract", "column_types", "persist_docs", "partition_by"}


@dataclass(frozen=True)
class Block:
    """A macro, a generic test or a snapshot."""

    kind: str
    name: str
    rest: str  # from after its name to its closing tag
    end: str  # how that tag opens, which may strip spaces; empty if there is none
    file: str
    line: int

    @property
    def as_macro(self) -> str:
        """Renamed, so that a call of itself goes through the handling of `return` too."""
        return "{% macro macro_body" + self.rest + (self.end and f"{self.end} endmacro %}}")


def blocks(text: str, file: str) -> Iterator[Block]:
    line, at = 1, 0
    for found in _BLOCK.finditer(text):
        line, at = line + text.count("\n", at, found.start()), found.start()
        if kind := found["kind"]:
            name = ("test_" if "test" in kind else "") + found["name"]
            yield Block(kind, name, found["rest"], found["end"] or "", file, line)


def merged(*layers: Settings) -> Settings:
    """As dbt does it: hooks add up, and the later wins otherwise."""
    config: Settings = {}
    for layer in layers:
        for given, value in layer.items():
            key = _SYNONYMS.get(name := str(given).lstrip("+ "), name)
            if key.endswith("-hook"):
                config[key] = [
                    *config.get(key, ()),
                    *(value if isinstance(value, list) else [value]),
                ]
            elif key in ("meta", "labels", "column_types") and isinstance(value, dict):
                config[key] = config.get(key, {}) | value
            else:
                config[key] = value
    return config


class Package:
    """`problems` gathers what cannot be read."""

    def __init__(self, root: Path, folder: str, problems: list[Problem]) -> None:
        self.root, self.folder, self.problems = root, folder, problems
        self._yaml_texts: dict[str, str] = {}
        self.file = join(folder, PROJECT_FILE)
        settings = read_yaml(root, self.file)
        if not isinstance(settings, dict) or not isinstance(settings.get("name"), str):
            raise FileError(f"{self.file}: it gives the project no `name`")
        self.settings: Settings = settings
        self.name: str = settings["name"]
        self.folders = project_folders(root, folder)
        self.folders["seed-paths"] = seed_folders(settings, folder)
        docs = listed(settings.get("docs-paths"))
        self.folders["docs-paths"] = [join(folder, str(path)) for path in docs]

    def installed(self) -> Iterator[Package]:
        for home in self.folders["packages-install-path"]:
            for marker in sorted((self.root / home).glob(f"*/{PROJECT_FILE}")):
                folder = join(home, marker.parent.name)
                try:
                    yield Package(self.root, folder, self.problems)
                except FileError as error:
                    self.problems.append(problem_of(error, join(folder, PROJECT_FILE)))

    def lacks_packages(self, installed: int) -> bool:
        """Whether it lists a package or project that may have models, and is not there."""
        wanted = []
        for file in (join(self.folder, name) for name in ("packages.yml", "dependencies.yml")):
            try:
                content = read_yaml(self.root, file) if (self.root / file).exists() else None
            except FileError:
                return True
            if isinstance(content, dict):
                if content.get("projects"):
                    return True
                wanted += listed(content.get("packages"))
        return len(wanted) > installed and not all(_ONLY_MACROS.search(str(p)) for p in wanted)

    def files(self, setting: str, *suffixes: str) -> Iterator[tuple[str, list[str]]]:
        """Each with the folders between the setting's and itself."""
        for folder in self.folders[setting]:
            if is_open(self.root, folder or "_") and (self.root / folder).is_dir():
                for file in walk(self.root, folder, suffixes).files:
                    yield file, file.removeprefix(as_prefix(folder)).split("/")[:-1]

    def text(self, file: str) -> str | None:
        try:
            return re.sub(r"\r\n?", "\n", read_inside(self.root, file))
        except FileError as error:
            self.problems.append(problem_of(error, file))
            return None

    def yaml_text(self, file: str) -> str:
        """Kept, since each test in it has its line looked for."""
        if file not in self._yaml_texts:
            self._yaml_texts[file] = self.text(file) or ""
        return self._yaml_texts[file]

    def layers(self, section: str, path: list[str]) -> Iterator[Settings]:
        """What its `dbt_project.yml` sets for the resource at this path, weakest first."""
        level = self.settings.get(section)
        for name in (*path, None):
            if not isinstance(level, dict):
                return
            yield {
                key: value
                for key, value in level.items()
                if str(key).startswith("+") or not isinstance(value, dict) or key in _MAPS
            }
            level = level.get(name)

    @cached_property
    def macros(self) -> dict[str, Block]:
        files = [file for file, _ in self.files("macro-paths", ".sql")]
        files += [
            file for file, path in self.files("test-paths", ".sql") if path[:1] == ["generic"]
        ]
        return {each.name: each for file in files for each in blocks(self.text(file) or "", file)}

    @cached_property
    def properties(self) -> dict[str, Settings]:
        """Its YAML files, by name."""
        found = {}
        for setting in ("model-paths", "seed-paths", "snapshot-paths", "analysis-paths"):
            for file, _ in self.files(setting, ".yml", ".yaml"):
                try:
                    if isinstance(content := read_yaml(self.root, file), dict):
                        found[file] = content
                except FileError as error:
                    self.problems.append(problem_of(error, file))
        return found

    def entries(self, section: str) -> Iterator[tuple[str, Settings]]:
        for file, content in self.properties.items():
            for entry in listed(content.get(section)):
                if isinstance(entry, dict) and "name" in entry:
                    yield file, entry
                else:
                    self.problems.append(
                        Problem("unreadable", f"one of `{section}` has no name", file)
                    )


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
