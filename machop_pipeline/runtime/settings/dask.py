"""Where shards run. It is no part of a task's settings, since it changes no result."""

from __future__ import annotations

from typing import Any

from pydantic import model_validator

from machop_pipeline.runtime.settings.section import Count, Section, any_case


class DaskSettings(Section):
    """`local` and an address are short for {} and {scheduler: address}."""

    scheduler: str | None = None
    workers: Count | None = None

    @classmethod
    def _expand(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return {} if any_case(value) == "local" else {"scheduler": value.strip()}

    @model_validator(mode="after")
    def _one_cluster(self) -> DaskSettings:
        if self.scheduler is not None and not self.scheduler.rpartition(":")[2].isdecimal():
            raise ValueError(
                f"{self.scheduler!r} is not a scheduler's address. Write tcp://HOST:PORT, or local"
            )
        if self.scheduler and self.workers:
            raise ValueError("workers sizes a local cluster. Remove it, or remove scheduler")
        return self
