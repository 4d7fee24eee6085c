"""The candidates' features, of which a run after a few changed rows writes only the new ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from machop_pipeline.assets.declaration import Result, Step, Workbench, asset
from machop_pipeline.assets.fingerprints import input_digest
from machop_pipeline.assets.generations import GROWTH
from machop_pipeline.assets.previews import ROWS
from machop_pipeline.runtime.artifact_store import Artifact
from machop_pipeline.runtime.records import find_pairs, pair_keys, pair_rows, pair_table, take_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from machop_pipeline.matchers.prior import Prior


def _prior_files(bench: Workbench) -> Any:
    folder = bench.settings.training.prior
    return folder and [input_digest(path) for path in sorted((bench.task.root / folder).glob("*"))]


def load_prior(bench: Workbench) -> Prior:
    from machop_pipeline.stages.preparing import starting_point

    return starting_point(bench.settings, bench.task.root)


@asset(
    "blocked_candidates", "processed_entries", "record_embeddings", reads=_prior_files, grows=True
)
def pair_features(step: Step) -> Result:
    """One row per candidate that could match, with its similarity features."""
    from machop_pipeline.matchers.screening import candidate_features, similarity_floor

    blocked, prior, kept = (
        step.read("blocked_candidates"),
        load_prior(step),
        step.draft.part(GROWTH),
    )
    kept.link("blocked", step.upstream["blocked_candidates"], "pairs")
    # The features of `related` weigh a pair against the whole collections.
    if not step.earlier or step.settings.relation == "related":
        floor = similarity_floor(step.corpus, blocked, prior, step.executor)
        table = candidate_features(step.corpus, blocked, prior, step.executor, floor=floor)
        step.draft.write(pairs=table)
        counts = {"pairs": len(table), "features": table.num_columns - 3}
        return Result(counts, notes={"floor": floor})

    earlier, moved = step.earlier, step.renumbering.pairs
    before = moved(earlier.part(GROWTH).read("blocked").select(["left", "right", "in_cut"]))
    rows, in_cut = find_pairs(blocked, before), np.asarray(blocked["in_cut"])
    was_in_cut = np.append(before["in_cut"], False)[rows]
    fresh, floor = blocked.filter(in_cut & ~was_in_cut), earlier.facts["notes"]["floor"]
    new = candidate_features(step.corpus, fresh, prior, step.executor, floor=floor)

    places, (base, *added) = _stored(earlier)
    places = moved(places)
    places = places.filter(np.append(in_cut, False)[find_pairs(places, blocked)])
    rows = places["row"].to_numpy().copy()
    used = np.unique(rows[is_added := rows >= len(base)])
    rows[is_added] = len(base) + np.searchsorted(used, rows[is_added])
    rows = np.append(rows, len(base) + len(used) + np.arange(len(new)))
    ends = map(np.concatenate, zip(pair_rows(places), pair_rows(new), strict=True))
    places = pair_table(*ends, row=rows)
    kept.link("base", *((earlier.part(GROWTH), "base") if added else (earlier, "pairs")))
    kept.write(
        added=pa.concat_tables([*(take_rows(part, used - len(base)) for part in added), new]),
        places=places.take(np.argsort(pair_keys(places), kind="stable")),
    )
    step.draft.write(new_pairs=new[:ROWS], first_pairs=places.select(["left", "right"])[:ROWS])
    counts = {"pairs": len(places), "features": new.num_columns - 3, "computed": len(new)}
    return Result(counts, notes={"floor": floor})


def _stored(features: Artifact) -> tuple[pa.Table, list[pa.Table]]:
    """Each pair with its row in the tables that follow, whose own pairs may be out of date."""
    if features.holds("pairs"):
        table = features.read("pairs")
        return pair_table(*pair_rows(table), row=np.arange(len(table))), [table]
    kept = features.part(GROWTH)
    return kept.read("places"), [kept.read("base"), kept.read("added")]


def load_features(
    step: Step, columns: Sequence[str] | None = None, only: NDArray[np.bool_] | None = None
) -> pa.Table:
    """Sorted by pair. `columns` starts with left and right."""
    stored = step.upstream["pair_features"]
    if stored.holds("pairs"):
        table = stored.read("pairs")
        table = table if columns is None else table.select(columns)
        return table if only is None else table.filter(only)
    places, parts = _stored(stored)
    table = pa.concat_tables(parts).select((columns or parts[0].column_names)[2:])
    rows = np.asarray(places["row"])
    if only is not None:
        places, rows = places.filter(only), rows[only]
        table, rows = take_rows(table, rows), np.argsort(np.argsort(rows))
    found = {name: table[name].take(rows) for name in table.column_names}
    return pa.table({"left": places["left"], "right": places["right"]} | found)
