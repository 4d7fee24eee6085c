"""Ready-made settings for the common tasks. Whatever the user sets wins."""

from __future__ import annotations

from typing import Any

_TRANSFORMERS = ("sequenced", "siamese", "cascade", "dame")

PRESETS: dict[str, dict[str, Any]] = {
    "job-job": {
        "relation": "related",
        "processors": {"postings": True, "spam": {"enabled": True}, "near_duplicates": True},
        "blocking": {"rules": ["top_k", {"exact": "title"}]},
        "negatives": {"attribute": "title"},
        "injection": {"classifier": "rules"},
    },
    "job-resume": {
        "relation": "related",
        # Two people with much the same resume are still two candidates, so none is a duplicate.
        "processors": {"postings": True, "resumes": {"enabled": True}, "spam": {"enabled": True}},
        "blocking": {"rules": ["top_k", {"keyword": {"attribute": "title", "min_shared": 2}}]},
        # The tokens go to the qualifications, which are what a resume has to meet.
        "injection": {
            "classifier": "rules",
            "leave_out": ["duty", "benefit", "time", "location", "company"],
        },
    },
}


def with_preset(settings: dict[str, Any]) -> dict[str, Any]:
    """A task's settings, laid over those of the preset that they name."""
    merged = _merged({"preset": None}, settings)
    name = merged["preset"]
    preset = PRESETS.get(name.strip().lower()) if isinstance(name, str) else None
    if preset is None:
        return settings
    if str(merged.get("matcher")).strip().lower() in _TRANSFORMERS:
        # The learned classifier loses fewer sentences, and is worth its minute of training
        # where a transformer is sure to read them.
        preset = _merged(preset, {"injection": {"classifier": "learned"}})
    return _merged(preset, settings)


def _merged(base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for written, value in given.items():
        key = str(written).strip().lower()
        if hasattr(value, "model_dump"):
            value = value.model_dump(exclude_unset=True)
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value)
        elif value is not None or key not in base:
            merged[key] = value
    return merged
