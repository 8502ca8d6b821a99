"""A workspace's LookML projects: their manifests, constants and includes."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from nistor.sources.lookml.syntax import Node
from nistor.workspace.files import as_prefix, join
from nistor.workspace.templates.variables import Variables, value_of

CONSTANT = re.compile(r"@\{\s*(\w+)\s*\}")
_SUFFIXES = ("", ".lkml", ".lookml", ".view.lkml", ".explore.lkml", ".dashboard.lookml")


def model_name(file: str) -> str | None:
    name = posixpath.basename(file)
    return name[: -len(".model.lkml")] if name.lower().endswith(".model.lkml") else None


def distance(file: str, other: str) -> int:
    """How many folders up from `other` they part."""
    return len(set(_folders(other)).difference(_folders(file)))


class Projects:
    def __init__(self, files: list[str], trees: Mapping[str, Node], variables: Variables) -> None:
        """`files` has the dashboards and the unreadable ones too."""
        self.trees = trees
        self._files = dict.fromkeys(files)
        self._variables = variables
        self._manifests = {
            posixpath.dirname(file): tree
            for file, tree in trees.items()
            if posixpath.basename(file).lower() == "manifest.lkml"
        }
        # The files that include something which no project here has.
        self.import_unknown: set[str] = set()
        self._includes = {file: list(self._included(tree)) for file, tree in trees.items()}

    def roots(self) -> Iterator[tuple[str, list[str]]]:
        """The models, then the files that none of those includes, each with all that it sees."""
        included = {each for files in self._includes.values() for each in files}
        seen: set[str] = set()
        for file in sorted(self.trees, key=lambda f: (not model_name(f), f in included, f)):
            if model_name(file) or file not in seen:
                files = self._in_order(file)
                seen.update(files)
                yield file, files

    def constant(self, name: str, file: str) -> str | None:
        if (given := value_of(name, self._variables)) is not None:
            return str(given)
        folder = next((each for each in _folders(file) if each in self._manifests), None)
        # A file outside every project with a manifest can only mean one of theirs.
        for each in self._manifests if folder is None else [folder]:
            if name in self._constants[each]:
                return self._constants[each][name]
        return None

    def lacks_constant(self, name: str, file: str) -> bool:
        """Whether the file's project has a manifest, and no manifest declares the name."""
        declared = (c.value for tree in self._manifests.values() for c in tree.all("constant"))
        return not self._manifests.keys().isdisjoint(_folders(file)) and name not in declared

    @cached_property
    def _constants(self) -> dict[str, dict[str, str]]:
        def values(blocks: list[Node]) -> dict[str, str]:
            given = (block for block in blocks if block.get("value"))
            return {block.value: block.text("value").replace('\\"', '"') for block in given}

        found = {folder: values(tree.all("constant")) for folder, tree in self._manifests.items()}
        for tree in self._manifests.values():
            for imported in (*tree.all("local_dependency"), *tree.all("remote_dependency")):
                folder = self._named.get(imported.text("project") or imported.value)
                if folder in found:
                    found[folder] |= values(imported.all("override_constant"))
        return found

    @cached_property
    def _named(self) -> dict[str, str]:
        """Each project's folder. One without a manifest goes by the name of its folder."""
        folders = {folder for file in self._files for folder in _folders(file)}
        by_depth = sorted(folders, key=lambda folder: (folder.count("/"), folder), reverse=True)
        found = {posixpath.basename(folder): folder for folder in by_depth}
        return found | {m.text("project_name"): folder for folder, m in self._manifests.items()}

    def _in_order(self, root: str) -> list[str]:
        """Each file after those that it includes, which is the order of refinements."""
        order, seen, stack = [], {root}, [(root, iter(self._includes[root]))]
        while stack:
            file = next((each for each in stack[-1][1] if each not in seen), None)
            if file is None:
                order.append(stack.pop()[0])
            else:
                seen.add(file)
                stack.append((file, iter(self._includes.get(file, ()))))
        return order

    def _included(self, tree: Node) -> Iterator[str]:
        for include in tree.all("include"):
            path = include.value.strip()
            if path.startswith("//"):
                project, _, rest = path[2:].partition("/")
                if project not in self._named:
                    self.import_unknown.add(tree.file)
                    continue
                candidates = [join(self._named[project], rest)]
            elif path.startswith("/"):
                candidates = self._from_root(path[1:], tree.file)
            else:
                candidates = [join(posixpath.dirname(tree.file), path)]
            found = next(filter(None, map(self._matching, candidates)), [])
            yield from (file for file in found if file != tree.file and not model_name(file))

    def _from_root(self, path: str, file: str) -> list[str]:
        """With no manifest to mark the project's root, any folder above the file may be it."""
        folders = _folders(file)
        homes = [f for f in folders if f in self._manifests][:1] or folders
        # Looker shows an imported project under its own name.
        return [join(home, rest) for rest in (path, path.partition("/")[2]) for home in homes]

    def _matching(self, pattern: str) -> list[str]:
        if "*" not in pattern:
            return [pattern + each for each in _SUFFIXES if pattern + each in self._files][:1]
        start = as_prefix(posixpath.dirname(pattern.partition("*")[0]))
        depth = None if "**" in pattern else pattern.count("/")
        spec = GitIgnoreSpec.from_lines(f"/{pattern}{suffix}" for suffix in _SUFFIXES[:3])
        near = (f for f in self._files if f.startswith(start) and depth in (None, f.count("/")))
        return [file for file in near if spec.match_file(file)]


def _folders(file: str) -> list[str]:
    """Nearest first, down to the workspace."""
    return [join(str(folder)) for folder in PurePosixPath(file).parents]
