"""Makes estates from what the engine has found before, in this run or in the user's cache."""

from msgspec import Struct

from nistor import cache
from nistor.estate.estate import Estate, ParseCache
from nistor.estate.reports import Inventory
from nistor.estate.summary import Summary, text_digest

# One text has a summary for each set of schemas that it was read against.
_MOST_SUMMARIES = 6


class _Entry(Struct):
    summaries: list[Summary] = []
    details: dict[str, bytes] = {}


class Remembered:
    """The estate takes a summary only if its text and all its schemas are still the same."""

    def __init__(self, given: ParseCache) -> None:
        self._summaries = {script: list(known) for script, known in given.items()}
        self._details: dict[str, bytes] = {}
        self._kept: dict[str, list[Summary]] = {}  # by the digest of the text

    def estate(self, inventory: Inventory) -> Estate:
        self._recall(inventory)
        estate = Estate(inventory, self._summaries, self._details)
        self._keep(estate)
        return estate

    def _recall(self, inventory: Inventory) -> None:
        for script in inventory.scripts.values() if cache.is_open() else ():
            if (text := text_digest(script)) not in self._kept:
                entry = cache.recall(_Entry, "script", text) or _Entry()
                self._kept[text] = entry.summaries
                self._summaries.setdefault(script.id, []).extend(entry.summaries)
                self._details.update(entry.details)

    def _keep(self, estate: Estate) -> None:
        for script in estate.parsed:
            used = estate.cache[script]
            known = self._summaries.setdefault(script, [])
            known += [summary for summary in used if summary not in known]
            text = used[0].text
            earlier = [summary for summary in self._kept.get(text, ()) if summary not in used]
            kept = self._kept[text] = (used + earlier)[:_MOST_SUMMARIES]
            details = {s.detail: self._details[s.detail] for s in kept if s.detail in self._details}
            cache.keep(_Entry(kept, details), "script", text)
