"""The project's own Dagster instance."""

from __future__ import annotations

import logging
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import yaml
from filelock import FileLock

from machop_pipeline.resources.project import Project
from machop_pipeline.runtime.drafts import whole_file
from machop_pipeline.runtime.errors import InputError

if TYPE_CHECKING:
    import dagster as dg

log = logging.getLogger(__name__)

SETTINGS = "dagster.yaml"
DATABASES = ("history/runs.db", "history/runs/index.db", "schedules/schedules.db")
INSTANCE_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
# Capturing output would start two processes a run and hide the progress bars.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
# A queue would only add its polling time to every rerun.
run_coordinator:
  module: dagster._core.run_coordinator
  class: DefaultRunCoordinator
retention:
  sensor:
    purge_after_days: {skipped: 1, success: 30, failure: 30}
python_logs:
  managed_python_loggers: [machop_pipeline]
  python_log_level: WARNING
"""


def prepare_home(project: Project) -> Path:
    """The home holds only a record of past runs, so a damaged one is started afresh."""
    home = project.dagster_home
    with _lock(project):
        if _is_damaged(home / SETTINGS):
            aside = (home / SETTINGS).replace(home / "dagster.damaged.yaml")
            log.warning(f"{home / SETTINGS} was damaged, and is new. The old one is {aside.name}.")
        if not (home / SETTINGS).exists():
            with whole_file(home / SETTINGS) as draft:
                draft.write_text(INSTANCE_SETTINGS)
        if any(_is_corrupt(home / name) for name in DATABASES):
            for folder in {Path(name).parts[0] for name in DATABASES}:
                shutil.rmtree(home / folder, ignore_errors=True)
            log.warning(f"Dagster's run history in {home} was damaged, and starts afresh.")
    return home


@contextmanager
def opened_instance(project: Project) -> Iterator[dg.DagsterInstance]:
    import dagster as dg

    home = prepare_home(project)
    with _lock(project):  # two processes cannot make its tables at once
        try:
            instance = dg.DagsterInstance.from_config(str(home))
        except Exception as error:  # its settings, SQLAlchemy and Alembic each have their own
            raise unusable_home(project, error) from error
    with instance:
        yield instance


def unusable_home(project: Project, error: Exception) -> InputError:
    cause = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
    return InputError(
        f"{project.dagster_home}: Dagster cannot keep its run history ({cause}). "
        "Check the free space, or delete that folder, which holds no labels or results."
    )


def _lock(project: Project) -> FileLock:
    project.dagster_home.mkdir(parents=True, exist_ok=True)
    return FileLock(project.dagster_home / ".lock")


def _is_damaged(settings: Path) -> bool:
    """Without this key, Dagster would turn its telemetry on."""
    try:
        return not isinstance(yaml.safe_load(settings.read_bytes())["telemetry"]["enabled"], bool)
    except FileNotFoundError:
        return False
    except (yaml.YAMLError, LookupError, TypeError):
        return True


def _is_corrupt(database: Path) -> bool:
    if not database.exists():
        return False
    try:
        with closing(sqlite3.connect(database)) as connection:
            return connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",)
    except sqlite3.DatabaseError as error:
        return not isinstance(error, sqlite3.OperationalError)  # busy, or the disk is full
