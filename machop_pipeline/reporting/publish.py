"""Puts outputs in place whole, all or none, without destroying anything that a user made."""

from __future__ import annotations

import hashlib
import itertools
import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa

from machop_pipeline.labels.files import read_labels
from machop_pipeline.runtime.drafts import drafts_in, flush
from machop_pipeline.runtime.errors import InputError

log = logging.getLogger(__name__)

REVIEW = "review.xlsx"
# The digests of the files that a rerun may replace. Any other file in the way is the user's.
LEDGER = ".machop-outputs.json"


def check_writable(folder: Path) -> None:
    """Fail before a long run and not after it, leaving nothing behind."""
    nearest = next((path for path in (folder, *folder.parents) if os.path.lexists(path)), folder)
    with drafts_in(nearest, folder):
        pass


@contextmanager
def publishing(
    folder: Path, labels: pa.Table | None = None, retired: Sequence[str] = ()
) -> Iterator[Path]:
    """Yield an empty folder, whose files move into `folder` if the block succeeds.

    A file in the way is renamed and kept unless it is an untouched earlier output, or a
    review.xlsx whose labels are all among `labels` (left_id, right_id, label). Untouched
    earlier outputs go if they are among `retired`, or are parts of a model that is replaced.
    """
    with drafts_in(folder, folder) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new

        names = sorted(f.relative_to(new).as_posix() for f in new.rglob("*") if f.is_file())
        ledger = _read_ledger(folder / LEDGER)
        in_the_way = [name for name in names if os.path.lexists(folder / name)]
        kept = {
            name: _free_name(folder / name)
            for name in in_the_way
            if not _replaceable(folder / name, ledger.get(name), labels)
        }
        for name in names:
            flush(new / name)
            ledger[name] = _digest(new / name)
        if REVIEW in names and labels is not None and len(labels):
            del ledger[REVIEW]  # it may be the only copy of those labels
        (new / LEDGER).write_text(json.dumps(ledger, indent=1))

        # Old files leave before new ones arrive, so that even a kill cannot mix two runs.
        # The sheet never waits in the scratch folder, which is swept away after a kill.
        aside = {REVIEW: _free_name(folder / REVIEW)} | kept
        moves = [(folder / name, aside.get(name, old / name)) for name in in_the_way]
        moves += [
            (folder / name, old / name)
            for name in sorted(ledger.keys() - names)
            if (name in retired or name.startswith("model/") and (new / "model").is_dir())
            and ".." not in Path(name).parts
            and _replaceable(folder / name, ledger[name], None)
        ]
        moves += [(new / name, folder / name) for name in [*names, LEDGER]]
        with ExitStack() as undo:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
                undo.callback(target.replace, source)
            undo.pop_all()
        if REVIEW in in_the_way and REVIEW not in kept:
            aside[REVIEW].unlink()

    for name, path in kept.items():
        if name == REVIEW:
            log.warning(
                f"{folder / name} may hold labels that this run was not given, so it is kept as "
                f"{path}. Pass that file with --labels to use them."
            )
        else:
            log.warning(f"{folder / name} was made or changed by you, so it is kept as {path}.")


def _replaceable(path: Path, digest: str | None, labels: pa.Table | None) -> bool:
    if not path.is_file():
        return False
    if _digest(path) == digest:
        return True
    if path.name != REVIEW or labels is None:
        return False
    try:
        typed = read_labels(path)
    except InputError:
        return False
    key = ["left_id", "right_id", "label"]
    return len(typed) > 0 and not len(typed.join(labels, key, join_type="left anti"))


def _read_ledger(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
