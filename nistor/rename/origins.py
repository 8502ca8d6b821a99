"""Carries an edit of rendered or compiled SQL back to the file that someone wrote."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from nistor.model import Script
from nistor.rename.patch import Edit

_TOKEN = re.compile(r"\w+|\S")
_SURE = 3  # so many tokens in a row are no coincidence
_CONTEXT = 2000
_EPHEMERAL = re.compile(r".*__dbt__cte__(\w+?)`?as", re.IGNORECASE)
_LOOKML_FIELD = re.compile(r"\b(?:dimension|dimension_group|measure)\s*:\s*$")
_LOOKML_OPENER = re.compile(r"\s*\{([ \t]*\n[ \t]*)?")


class _Text:
    def __init__(self, text: str) -> None:
        self.text = text
        found = list(_TOKEN.finditer(text))
        self.words = [token[0] for token in found]
        self.starts = [token.start() for token in found]
        self.ends = [token.end() for token in found]
        self._breaks = [each.start() for each in re.finditer("\n", text)]

    def line_of(self, token: int) -> int:
        return bisect_left(self._breaks, self.starts[token]) + 1


class _Place(NamedTuple):
    shared: int  # tokens in a row
    file: str
    token: int


class Origins:
    def __init__(self, read: Callable[[str], str], files: Sequence[str]) -> None:
        self._read, self._files = read, files
        self._text = cache(_Text)

    def of(self, script: Script, edit: Edit) -> tuple[str, Edit] | None:
        """None if no file holds the text, as when a macro makes it."""
        if script.file and self._read(script.file) == script.sql:
            return script.file, edit
        sql = self._text(script.sql)
        first, last = bisect_left(sql.starts, edit.at), bisect_right(sql.ends, edit.end) - 1
        if edit.at < edit.end:
            return self._replacement(script, edit, first, last)
        # An insertion goes before or after a token. If a template makes that, its neighbour helps.
        is_opening = edit.text.endswith((" ", "("))
        for token, step in ((first, 0), (last, 1)) if is_opening else ((last, 0), (first, -1)):
            if 0 <= token < len(sql.words) and (place := self._place(script, token)):
                source = self._text(self._read(place.file))
                edges = source.starts if is_opening else source.ends
                if 0 <= place.token + step < len(edges):
                    at = edges[place.token + step]
                    return place.file, Edit(at, at, edit.text)
        return None

    def _replacement(
        self, script: Script, edit: Edit, first: int, last: int
    ) -> tuple[str, Edit] | None:
        sql = self._text(script.sql)
        if not (place := self._place(script, last)):
            return None
        source = self._text(self._read(place.file))
        end = source.ends[place.token]
        at = end - (edit.end - edit.at)
        if source.text[at:end] != sql.text[edit.at : edit.end]:
            return None
        if script.by_field and _LOOKML_FIELD.search(source.text, max(at - 80, 0), at):
            # A dimension with no SQL reads the column of its own name, and keeps that name.
            opener = _LOOKML_OPENER.match(source.text, end)
            text = f"sql: ${{TABLE}}.{edit.text} ;;"
            if not opener:
                return None
            text = text + opener[1] if opener[1] else f" {text} "
            return place.file, Edit(opener.end(), opener.end(), text)
        return place.file, Edit(at, end, edit.text)

    def _place(self, script: Script, token: int) -> _Place | None:
        sql = self._text(script.sql)
        if model := self._inlined_model(sql, token):
            found = sorted(self._places(sql, token, [model]), reverse=True)
            return _best(found, 1 if len(found) == 1 else _SURE)
        file, line = script.origin(script.file_line(sql.line_of(token)))
        places = sorted(self._places(sql, token, [script.file, *script.includes]), reverse=True)
        source = self._text(self._read(file or ""))
        on_line = [
            place
            for place in places
            if (script.verbatim or script.origins)
            and place.file == file
            and source.line_of(place.token) == line
            and (place.shared >= _SURE or not _is_inside_code(source, place.token))
        ]
        if script.origins:
            return _best(on_line, 1)
        sure = _best(on_line, _SURE) or _best(places, _SURE)
        # With tags on both sides it has no neighbours to go by, and must be alone on its line.
        own_line = (n for n, word in enumerate(sql.words) if word == sql.words[token])
        is_alone = sum(sql.line_of(n) == sql.line_of(token) for n in own_line) == len(on_line) == 1
        return sure or (on_line[0] if is_alone else None)

    def _inlined_model(self, sql: _Text, token: int) -> str | None:
        """The file of the ephemeral dbt model in whose CTE the token stands."""
        depth = 0
        for at in range(token - 1, 2, -1) if "__dbt__cte__" in sql.text else ():
            depth += {")": 1, "(": -1}.get(sql.words[at], 0)
            if depth < 0 and (cte := _EPHEMERAL.fullmatch("".join(sql.words[at - 3 : at]))):
                ending = f"/{cte[1]}.sql"
                return next((file for file in self._files if file.endswith(ending)), None)
            depth = max(depth, 0)
        return None

    def _places(self, sql: _Text, token: int, files: Sequence[str | None]) -> Iterator[_Place]:
        words = sql.words
        for file in dict.fromkeys(filter(None, files)):
            theirs = self._text(self._read(file)).words
            for index in (index for index, word in enumerate(theirs) if word == words[token]):
                ahead = zip(words[token : token + _CONTEXT], theirs[index:], strict=False)
                back = zip(words[:token][::-1][:_CONTEXT], theirs[:index][::-1], strict=False)
                yield _Place(_alike(ahead) + _alike(back), file, index)


def _alike(pairs: Iterator[tuple[str, str]]) -> int:
    count = 0
    for ours, theirs in pairs:
        if ours != theirs:
            break
        count += 1
    return count


def _best(places: list[_Place], least: int) -> _Place | None:
    is_alone = len(places) == 1 or (places and places[0].shared > places[1].shared)
    return places[0] if is_alone and places[0].shared >= least else None


def _is_inside_code(source: _Text, token: int) -> bool:
    """Whether it stands in a template's tag, or in a reference such as `${name}`."""
    before = source.text[: source.starts[token]]
    opened = max(before.rfind(opener) for opener in ("{{", "{%", "{#", "${"))
    return opened > before.rfind("}")
