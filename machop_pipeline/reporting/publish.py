"""Puts outputs in place whole, all or none, without destroying anything that a user made."""

from __future__ import annotations

import hashlib
import itertools
import json
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from machop_pipeline.labels.files import read_labels
from machop_pipeline.runtime.drafts import drafts_in, flush
from machop_pipeline.runtime.errors import InputError

log = logging.getLogger(__name__)

REVIEW = "review.xlsx"
# The digests of the files that a rerun may replace. Any other file in the way is the user's.
LEDGER = ".machop-outputs.json"
LOCK = ".machop-outputs.lock"
MODEL = "model"
_LAST_REVIEW = f"last {REVIEW}"  # in the ledger, which changes just before the sheet does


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

        with FileLock(folder / LOCK):
            kept = _put_in_place(new, old, folder, labels, retired)

    for name, path in kept.items():
        if name == REVIEW:
            log.warning(
                f"{folder / name} may hold labels that this run was not given, so it is kept as "
                f"{path}. Pass that file with --labels to use them."
            )
        else:
            log.warning(f"{folder / name} was made or changed by you, so it is kept as {path}.")


def _put_in_place(
    new: Path, old: Path, folder: Path, labels: pa.Table | None, retired: Sequence[str]
) -> dict[str, Path]:
    """Gives the user's files that were in the way, each with its new name."""
    names, ledger = _files(new), _read_ledger(folder / LEDGER)
    in_the_way = [name for name in names if os.path.lexists(folder / name)]
    kept = {
        name: _free_name(folder / name)
        for name in in_the_way
        if not _replaceable(folder, name, ledger, labels)
    }
    leaving = {name for name in in_the_way if name not in kept and name != REVIEW} | {
        name
        for name in ledger.keys() - names
        if (name in retired or name.startswith(f"{MODEL}/") and (new / MODEL).is_dir())
        and ".." not in Path(name).parts
        and _replaceable(folder, name, ledger, None)
    }
    arriving = set(names) - {REVIEW}
    if (new / MODEL).is_dir() and _holds_only(folder, MODEL, leaving):  # so never half a model
        leaving, arriving = ({name.split("/")[0] for name in s} for s in (leaving, arriving))

    if REVIEW in in_the_way and (last := _digest(folder / REVIEW)) == ledger.get(REVIEW):
        ledger[_LAST_REVIEW] = last
    for name in names:
        flush(new / name)
        ledger[name] = _digest(new / name)
    if REVIEW in names and labels is not None and len(labels):
        del ledger[REVIEW]  # it may be the only copy of those labels
    (new / LEDGER).write_text(json.dumps(ledger, indent=1))
    flush(new / LEDGER)

    # Old files leave before new ones arrive, so that even a kill cannot mix two runs. The ledger
    # and the sheet are replaced in between and where they stand, so that neither is ever absent.
    moves = [(folder / name, path) for name, path in kept.items()]
    moves += [(folder / name, old / name) for name in sorted(leaving)]
    first = [LEDGER, REVIEW] if REVIEW in names else [LEDGER]
    _move_all([*moves, *((new / name, folder / name) for name in first + sorted(arriving))], old)
    return kept


def _move_all(moves: list[tuple[Path, Path]], backups: Path) -> None:
    backups.mkdir()
    with ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            backup = shutil.copy2(target, backups / target.name) if target.is_file() else None
            source.replace(target)
            if backup:
                undo.callback(os.replace, backup, target)
            else:
                undo.callback(target.replace, source)
        undo.pop_all()


def _files(folder: Path) -> list[str]:
    return sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file())


def _holds_only(folder: Path, inner: str, names: set[str]) -> bool:
    path = folder / inner
    held = {f"{inner}/{name}" for name in _files(path)}
    return held <= names and not path.is_symlink() if held else not os.path.lexists(path)


def _replaceable(folder: Path, name: str, ledger: dict[str, str], labels: pa.Table | None) -> bool:
    if not (path := folder / name).is_file():
        return False
    if _digest(path) in (ledger.get(name), name == REVIEW and ledger.get(_LAST_REVIEW)):
        return True
    if name != REVIEW or labels is None:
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
