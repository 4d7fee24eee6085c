"""The settings of a task, and machop.yaml, which holds a project's tasks."""

from machop_pipeline.runtime.settings.blocking import BlockingSettings, RelatedSettings, Rule
from machop_pipeline.runtime.settings.dask import DaskSettings
from machop_pipeline.runtime.settings.injection import InjectionSettings, TopicSettings
from machop_pipeline.runtime.settings.loading import dask_settings, load_project, task_settings
from machop_pipeline.runtime.settings.processors import (
    DroppingSettings,
    NearDuplicateSettings,
    ProcessorSettings,
    ResumeSettings,
    SpamSettings,
)
from machop_pipeline.runtime.settings.section import Attribute
from machop_pipeline.runtime.settings.task import (
    ADAPTING,
    FORMAT_VERSION,
    NO_SOURCE,
    ProjectSettings,
    TaskSettings,
)
from machop_pipeline.runtime.settings.training import (
    DeviceSettings,
    NegativeSettings,
    TrainingSettings,
    TransformerSection,
)

__all__ = [
    "ADAPTING",
    "Attribute",
    "BlockingSettings",
    "DaskSettings",
    "DeviceSettings",
    "DroppingSettings",
    "FORMAT_VERSION",
    "NO_SOURCE",
    "InjectionSettings",
    "NearDuplicateSettings",
    "NegativeSettings",
    "ProcessorSettings",
    "ProjectSettings",
    "RelatedSettings",
    "ResumeSettings",
    "Rule",
    "SpamSettings",
    "TaskSettings",
    "TopicSettings",
    "TrainingSettings",
    "TransformerSection",
    "dask_settings",
    "load_project",
    "task_settings",
]
