"""The pre-merge check: two states of a workspace in, verdicts and an exit status out."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct, structs

from nistor import ids
from nistor.check.broken_fields import tiles_on_broken_fields
from nistor.check.changes import ChangedAsset, changed_assets, find_change
from nistor.check.compiled import in_source, on_one_footing
from nistor.check.doubts import type_doubts
from nistor.check.files import Listing, Side, account_for, may_bear_on_all
from nistor.check.one_offs import count_one_offs
from nistor.check.other_files import Losses
from nistor.check.policy import Policy, Waiver
from nistor.check.reach import fill_cache
from nistor.check.removals import callers, removed_routines, removed_tables, users_of_removed
from nistor.check.renames import LikelyRename, likely_renames
from nistor.check.routines import broken_routines
from nistor.check.schema_files import new_disagreements
from nistor.check.states import (
    State,
    in_production_names,
    plan_both,
    read_reports,
    with_edited_writers_first,
    without_history,
)
from nistor.check.unknown_tables import possible_readers, undescribed_tables, unknown_to_server
from nistor.check.view_cycles import new_view_cycles
from nistor.errors import InputError
from nistor.estate.estate import ParseCache
from nistor.estate.facts import Health
from nistor.estate.file_status import FileStatus
from nistor.estate.graph import PlannedGraph
from nistor.estate.nodes import unplaced
from nistor.estate.plan import Owners, in_other_projects
from nistor.estate.reports import SourceReport
from nistor.estate.snapshot import Snapshot
from nistor.impact import blind_spots
from nistor.impact.blind_spots import BlindSpot
from nistor.impact.findings import MAX_EVIDENCE
from nistor.impact.judge import judge
from nistor.impact.verdicts import Evidence, NodeVerdict, gravest_first
from nistor.model import REFUSED, Problem
from nistor.sources.load import Workspace, load_workspace
from nistor.workspace.config import FILE_NAME

_NOT_BUILT = ("compile_error", "not_compiled")


class CheckResult(Struct, frozen=True):
    exit_status: int
    changes: list[ChangedAsset]
    affected_nodes: list[NodeVerdict]
    blind_spots: list[BlindSpot]
    waivers: tuple[Waiver, ...]
    # The workspace's files among the evidence. The others belong to the outside estate.
    evidence_files: list[str]
    files: list[FileStatus]
    # When the outside estate was seen; None if only the workspace was checked.
    estate_as_of: datetime | None
    # Those in the query history that the change would have broken. They stop nothing.
    one_off_queries: int = 0
    renames: list[LikelyRename] = []


class Outside(Struct, frozen=True):
    snapshot: Snapshot = Snapshot()
    away: str | None = None  # why the server could not be asked


class Read(NamedTuple):
    """What a caller has read of both states already."""

    base: list[SourceReport]
    head: list[SourceReport]
    cache: ParseCache


class _Judgement(NamedTuple):
    changes: list[ChangedAsset]
    verdicts: list[NodeVerdict]
    spots: list[BlindSpot]
    edited: set[str]
    losses: Losses


def check(
    base: Workspace,
    head: Workspace,
    listing: Listing,
    policy: Policy,
    outside: Outside,
    owners: Owners,
    read: Read | None = None,
    *,
    whole: bool = False,
) -> CheckResult:
    """With `whole`, it also analyses the scripts that the change cannot bear on."""

    def planned(old: list[SourceReport]) -> tuple[State, State]:
        reports = in_production_names(old, new, outside.snapshot.sources)
        return plan_both(*reports, outside.snapshot, owners, cache, changed_files)

    base, head = on_one_footing(base, head), on_one_footing(head, base)
    old, new, cache = read or Read(
        reports_of(without_history(base), "base"),
        reports_of(head, "head"),
        outside.snapshot.parse_cache(),
    )
    if not any(held.report.scripts or held.report.assets for held in (*old, *new)):
        raise InputError("the workspace holds no SQL, catalog or compiled project to check")
    changed_files = None if whole or may_bear_on_all(listing, base, head) else set(listing.changed)
    before, after = planned(old)
    if whole and not read:
        fill_cache(after.own)
    pairs = [(before, after)]
    if (reread := _under_new_settings(base, head, listing)) and reread != old:
        pairs.append(planned(reread))
    pairs += filter(None, [with_edited_writers_first(*pair) for pair in pairs])
    judged = _merged([_compared(*pair, policy) for pair in pairs])

    verdicts = _new_compile_errors(before, after, owners) + judged.verdicts
    files, doubts = account_for(
        listing, Side(base, before), Side(head, after), judged.edited, judged.losses
    )
    for file, evidence in new_disagreements(before, after, head.root):
        doubts.setdefault(file, []).append(evidence)
    verdicts = sorted(verdicts + _file_verdicts(doubts, verdicts, owners), key=gravest_first)
    verdicts = [_finished(node, after, head, policy) for node in verdicts]
    spots = _general_spots(before, after, outside) + judged.spots
    spots += undescribed_tables(before, after)
    spots += unknown_to_server(judged.changes, before, outside.snapshot)
    named = {evidence.file for node in verdicts for evidence in node.evidence}
    return CheckResult(
        exit_status=policy.exit_status(verdicts, server_away=bool(outside.away)),
        changes=judged.changes,
        affected_nodes=verdicts,
        blind_spots=spots,
        waivers=policy.waivers,
        evidence_files=sorted(file for file in named if file and (head.root / file).is_file()),
        files=files,
        estate_as_of=outside.snapshot.taken_at,
        one_off_queries=count_one_offs(before.estate, judged.changes, verdicts),
        renames=likely_renames(before.estate, after.estate, judged.changes, verdicts),
    )


def _under_new_settings(
    base: Workspace, head: Workspace, listing: Listing
) -> list[SourceReport] | None:
    """Settings that arrive with a change may be the first to say what the base's files made."""
    if base.config_text == head.config_text or listing.changed == [FILE_NAME]:
        return None
    try:
        reloaded = load_workspace(
            base.root,
            head.default_project,
            canonical=True,
            config_root=head.root,
            variables=head.given_variables,
        )
        return read_reports(without_history(reloaded))
    except InputError:
        return None  # they list a source that the base does not have


def _merged(judgements: list[_Judgement]) -> _Judgement:
    """Each node gets the gravest of its verdicts."""
    gravest: dict[str, NodeVerdict] = {}
    for node in sorted((n for each in judgements for n in each.verdicts), key=gravest_first):
        gravest.setdefault(node.id, node)
    changes = {asset.id: asset for each in judgements for asset in each.changes}
    return _Judgement(
        [changes[asset] for asset in sorted(changes)],
        list(gravest.values()),
        list(dict.fromkeys(spot for each in judgements for spot in each.spots)),
        {node for each in judgements for node in each.edited},
        {table: lost for each in judgements for table, lost in each.losses.items()},
    )


def _file_verdicts(
    doubts: dict[str, list[Evidence]], verdicts: list[NodeVerdict], owners: Owners
) -> list[NodeVerdict]:
    """For the files that no node's verdict speaks for already."""
    stopping = (n for n in verdicts if n.verdict in ("fails", "unknown") and not n.inherited)
    told = {evidence.file for node in stopping for evidence in node.evidence}
    return [
        NodeVerdict(
            file, "file", file, "unknown", [], found[:MAX_EVIDENCE], owners(file, file), False
        )
        for file, found in doubts.items()
        if file not in told
    ]


def _compared(before: State, after: State, policy: Policy) -> _Judgement:
    old, new = before.estate, after.estate
    graph = PlannedGraph(after.plan)
    change, removed = find_change(before, after), removed_tables(before, after)
    routines = removed_routines(before, after)
    losses: dict[str, set[str] | None] = {
        table: diff.lost_paths(new.schema(table))
        for table, diff in change.altered.items()
        if diff.takes_away and ids.is_table(table)
    }
    losses |= dict.fromkeys(removed)
    change.findings += [
        ("fails", *found) for found in users_of_removed(before, after, removed, graph)
    ]
    change.findings += [("fails", *found) for found in callers(after, routines)]
    change.findings += [("fails", *found) for found in tiles_on_broken_fields(old, new)]
    change.findings += [("fails", *found) for found in new_view_cycles(old, new, change.edited)]
    change.findings += [("unknown", *found) for found in possible_readers(new, losses)]
    change.findings += [("unknown", *found) for found in type_doubts(old, new, graph, change)]
    if policy.fail_on != "changes":
        # Authors know that their own edit changes something.
        change.recomputed.clear()
    verdicts, spots = judge(change, graph)
    for table, problem in in_other_projects(new, after.plan.nodes):
        spots += blind_spots.unread(table, [problem] if table in losses else [])
    verdicts += broken_routines(old, after, change.altered, removed | routines)
    changes = changed_assets(before, change, removed | routines)
    return _Judgement(changes, verdicts, spots, change.edited, losses | dict.fromkeys(routines))


def _general_spots(before: State, after: State, outside: Outside) -> list[BlindSpot]:
    spots = []
    if outside.away:
        message = f"consumers outside the workspace were not checked: {outside.away}"
        spots.append(BlindSpot("server_away", message))
    spots += blind_spots.everywhere(
        Health(outside.snapshot.health.stale_sources, unplaced(after.estate))
    )
    problems = [p for p in (*after.own.problems, *before.own.problems) if p.code != REFUSED]
    return list(dict.fromkeys(spots + blind_spots.unread(None, problems)))


def reports_of(workspace: Workspace, side: str) -> list[SourceReport]:
    """SQL that was never compiled was never checked, so it cannot pass."""
    if not workspace.uncompiled:
        reports = read_reports(workspace)
        scripts = (script for held in reports for script in held.report.scripts)
        missing = [p for script in scripts for p in script.problems if p.code == "not_compiled"]
    else:
        reports, missing = _reports_with_errors(workspace)
    if missing:
        raise InputError(
            f"the {side} has sources that were not compiled; compile them, or pass "
            f"--compile-command\n{_listed(missing)}"
        )
    return reports


def _reports_with_errors(workspace: Workspace) -> tuple[list[SourceReport], list[Problem]]:
    """A compile error leaves actions out of the output, and is the better thing to report."""
    try:
        reports = read_reports(workspace)
    except InputError:
        return [], list(workspace.uncompiled)
    failed = any(p.code == "compile_error" for held in reports for p in held.report.problems)
    return reports, [] if failed else list(workspace.uncompiled)


def _new_compile_errors(before: State, after: State, owners: Owners) -> list[NodeVerdict]:
    errors = [problem for problem in after.own.problems if problem.code in _NOT_BUILT]
    known = {(problem.file, problem.message) for problem in before.own.problems}
    new = [problem for problem in errors if (problem.file, problem.message) not in known]
    if errors and not new:
        raise InputError(f"neither the base nor the head compiles\n{_listed(errors)}")
    # By the message alone, so that a file may move with its old fault.
    old = {problem.message for problem in before.own.problems}
    new += [p for p in after.own.problems if p.code == REFUSED and p.message not in old]
    by_file: dict[str, list[Evidence]] = {}
    for problem in new:
        evidence = Evidence(problem.message, problem.file, problem.line)
        by_file.setdefault(problem.file or "the project", []).append(evidence)
    return [
        NodeVerdict(file, "file", file, "fails", [], evidence, owners(file, file), inherited=False)
        for file, evidence in by_file.items()
    ]


def _finished(node: NodeVerdict, after: State, head: Workspace, policy: Policy) -> NodeVerdict:
    """With the lines of the files as git holds them, and any waiver."""
    planned = after.plan.nodes.get(node.id)
    own = planned and planned.own
    steps = [own] if own else planned.writers if planned else []
    scripts = [after.estate.scripts[script] for script, _ in steps]
    if node.type in ("file", "routine"):
        scripts = list(after.own.scripts.values())
    ours = {script.file: script for script in reversed(scripts) if script.id in after.own.scripts}
    evidence = [
        in_source(found, ours[found.file].sql, head.root) if found.file in ours else found
        for found in node.evidence
    ]
    if own:
        names = [after.plan.outline(own).target, scripts[0].file]
    else:
        names = [found.file for found in evidence if not planned]
    return policy.waive(structs.replace(node, evidence=evidence), filter(None, names))


def _listed(problems: Sequence[Problem]) -> str:
    return "\n".join(f"  {problem}" for problem in problems[:20])
