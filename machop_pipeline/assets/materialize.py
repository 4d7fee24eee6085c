"""Computes one asset from the current versions of those upstream, and stores it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from time import perf_counter

from machop_pipeline.assets.checks import evaluate
from machop_pipeline.assets.declaration import Asset, Step, Workbench, blocked_by
from machop_pipeline.assets.fingerprints import fingerprint, is_current, lineage, source_state
from machop_pipeline.assets.generations import is_grown, keep_keys
from machop_pipeline.assets.graph import with_ancestors
from machop_pipeline.assets.previews import previews
from machop_pipeline.runtime.artifact_store import Artifact, digest_of
from machop_pipeline.runtime.code_version import code_version
from machop_pipeline.runtime.errors import InputError


class UpstreamError(Exception):
    """An asset upstream is missing, out of step with the others, or has failed its check."""


def materialize(asset: Asset, bench: Workbench, *, only_if_stale: bool = False) -> Artifact:
    with bench.artifacts.lock(bench.task.name):
        return (only_if_stale and _made_meanwhile(asset, bench)) or _compute(asset, bench)


def _made_meanwhile(asset: Asset, bench: Workbench) -> Artifact | None:
    """Another run may have made the asset since this one was planned."""
    with suppress(InputError, UpstreamError):  # computing it will say so
        made, upstream = bench.current(asset.name), usable_upstream(asset, bench)
        if (
            made
            and is_current(made, asset, asset.reads(bench), upstream, bench)
            and made.facts["sources"] == source_state(asset, bench)
            and not blocked_by(made)
        ):
            return made
    return None


def _compute(asset: Asset, bench: Workbench) -> Artifact:
    name = bench.task.name
    with bench.artifacts.draft(name, asset.name) as draft:
        started = perf_counter()
        upstream = usable_upstream(asset, bench)
        # Taken first, so that a file edited during the step leaves the asset stale.
        read, borrowed = asset.reads(bench), source_state(asset, bench)
        lenders = [
            Step(
                **vars(source), upstream=usable_upstream(asset, source, asset.borrows), draft=draft
            )
            for source in (bench.source_benches if asset.borrows else [])
        ]
        records = upstream.get("processed_entries")
        if records and "notes" not in records.facts:
            raise UpstreamError(f"An earlier Machop made {name}'s assets. Use 'machop run'.")
        # All that it depends on, apart from its parents and the rows changed since a full run.
        recipe = digest_of([code_version(), read, records and records.facts["notes"]["base"]])
        earlier = None
        if asset.grows and records:
            keep_keys(records, draft)
            earlier = _earlier(bench.current(asset.name), recipe, borrowed, records)
        result = asset.compute(
            Step(**vars(bench), upstream=upstream, draft=draft, lenders=lenders, earlier=earlier)
        )
        verdicts = evaluate(asset.checks, result.checks)
        facts = {
            "lineage": lineage(asset, upstream),
            "sources": borrowed,
            "records": records.data_version if records else None,
            "recipe": recipe,
            "notes": result.notes,
            "counts": result.counts,
            "curve": list(result.curve),
            "checks": {check: asdict(verdict) for check, verdict in verdicts.items()},
            "previews": previews(draft, records),
            "seconds": round(perf_counter() - started, 2),
        }
        return bench.artifacts.commit(
            draft, fingerprint(asset, result.read or read, upstream), facts
        )


def _earlier(
    last: Artifact | None, recipe: str, borrowed: str | None, records: Artifact
) -> Artifact | None:
    """Made again for the same records, an asset is computed whole."""
    if not (last and is_grown(records)) or last.facts["records"] == records.data_version:
        return None
    return last if (last.facts.get("recipe"), last.facts["sources"]) == (recipe, borrowed) else None


def usable_upstream(
    asset: Asset, bench: Workbench, parents: Sequence[str] = ()
) -> dict[str, Artifact]:
    """A run started in the UI can select any assets, so each one checks what it builds on."""
    needed = with_ancestors(parents or asset.after, bench.settings)
    upstream = {other.name: found for other in needed if (found := bench.current(other.name))}
    for name, artifact in upstream.items():
        if failed := blocked_by(artifact):
            raise UpstreamError(
                f"The check {', '.join(failed)} of {bench.task.name}/{name} has failed. "
                f"{asset.name} cannot run until it passes."
            )
    # Pairs are row numbers: versions that do not belong together give wrong matches, not errors.
    for other in needed:
        found = upstream.get(other.name)
        if found is None or found.facts["lineage"] != lineage(other, upstream):
            state = "has not been materialized" if found is None else "is behind its parents"
            raise UpstreamError(
                f"{bench.task.name}/{other.name} {state}. Materialize {asset.name} together with "
                "its upstream assets, or use 'machop run'."
            )
    return upstream
