"""Impact answers as lines for a terminal."""

from collections.abc import Iterable

from nistor.impact.blind_spots import BlindSpot
from nistor.impact.verdicts import Evidence, NodeVerdict

_INDENT = " " * 9


def place_of(evidence: Evidence) -> str:
    if not evidence.line:
        return evidence.file or ""
    if evidence.compiled or not evidence.file:
        return f"{evidence.file or ''} (line {evidence.line} of its SQL)".lstrip()
    return f"{evidence.file}:{evidence.line}"


def explained(evidence: Evidence) -> str:
    message = f"{evidence.message} [{evidence.clause}]" if evidence.clause else evidence.message
    return ": ".join(filter(None, (place_of(evidence), message)))


def verdict_lines(nodes: Iterable[NodeVerdict]) -> list[str]:
    lines = []
    for node in nodes:
        owners = f"  ({', '.join(node.owners)})" if node.owners else ""
        lines.append(f"{node.verdict:<9}{node.id}{owners}")
        if node.usage:
            lines.append(_INDENT + node.usage)
        lines += [_INDENT + explained(evidence) for evidence in node.evidence[:3]]
        if node.waiver:
            lines.append(f"{_INDENT}waived: {node.waiver}")
    return lines


def one_off_lines(count: int) -> list[str]:
    return [f"one-off  {one_off_note(count)}"] if count else []


def one_off_note(count: int) -> str:
    return f"{count:,} one-off {'query' if count == 1 else 'queries'} in the history read it too"


def spot_lines(spots: Iterable[BlindSpot]) -> list[str]:
    return [f"blind    {spot}" for spot in spots]
