"""LookML projects, from their files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from nistor.model import Report, Script
from nistor.sources.base import LocalSource, Scan, Source, Tool, relative
from nistor.workspace.config import Dataset, Project, SourceConfig, Text
from nistor.workspace.files import FileError, read_source_text
lazy from nistor.sources.lookml.reader import LookML

MAX_FILE_BYTES = 20_000_000


class LookMLConfig(SourceConfig, frozen=True, kw_only=True, tag="lookml"):
    path: Text = "."
    # Those of Looker's connection, which LookML does not show.
    default_project: Project | None = None
    default_dataset: Dataset | None = None


@dataclass(frozen=True)
class LookMLFiles(LocalSource):
    name: str
    scan: Scan
    files: frozenset[str]
    template: Script
    kind = "lookml"

    def claims(self, file: str) -> bool:
        return file in self.files

    def read(self, previous: Report | None) -> Report:
        fingerprint = self.fingerprint()
        if previous and previous.fingerprint == fingerprint:
            return previous
        return replace(self.lookml().report(), fingerprint=fingerprint)

    def fingerprint(self) -> str:
        """Of the files, the settings and the code that reads them."""
        code = (file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
        inputs = hashlib.blake2b(repr((self.template, self.scan.variables, *code)).encode())
        for file, text in self._texts.items():
            inputs.update(f"{file}\0{text}\0".encode(errors="replace"))
        return inputs.hexdigest()

    def lookml(self) -> LookML:
        return LookML(self._texts, self.scan.variables, self.template)

    @property
    def _texts(self) -> dict[str, str | FileError]:
        return {file: self._text(file) for file in sorted(self.files)}

    def _text(self, file: str) -> str | FileError:
        try:
            return read_source_text(self.scan.root, file, MAX_FILE_BYTES)
        except FileError as error:
            return error


class LookMLTool(Tool[LookMLConfig]):
    settings = LookMLConfig
    rank = 68
    suffixes = (".lkml", ".lookml")

    def __init__(self, scan: Scan) -> None:
        super().__init__(scan)
        self.sources: list[LookMLFiles] = []

    def listed(self, entry: LookMLConfig) -> LookMLFiles:
        scan, path = self.scan, relative(entry.path)
        files = frozenset(scan.tree.under(path, self.suffixes)) - scan.taken
        scan.taken.update(files)
        template = Script(
            "",
            "",
            default_project=entry.default_project or scan.default_project,
            default_dataset=entry.default_dataset or scan.config.default_dataset,
        )
        self.sources.append(LookMLFiles(entry.name or self.name_for(path), scan, files, template))
        return self.sources[-1]

    def discover(self) -> list[Source]:
        return [source] if (source := self.listed(LookMLConfig())).files else []
