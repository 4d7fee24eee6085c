"""The settings of a task, and machop.yaml, which holds a project's tasks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import read_text
from machop_pipeline.runtime.presets import with_preset

FORMAT_VERSION = 1
RELATED_K = 200


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _unknown(word: str, choices: list[str], kind: str) -> ValueError:
    close = get_close_matches(word, choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return ValueError(f"unknown {kind} {word!r}.{hint} Choose from: {', '.join(choices)}")


def _function_name(name: str) -> str:
    if not re.fullmatch(r".+:\w+", name):
        raise ValueError(f"{name!r} names no function. Write it as file.py:name or module:name")
    return name


AnyCase = BeforeValidator(_lower)
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
FunctionName = Annotated[str, AfterValidator(_function_name)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def _expand(cls, value: Any) -> Any:
        """The mapping that a short form stands for."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        value = cls._expand({} if value is None else value)
        if not isinstance(value, dict):
            return value
        folded = {_lower(key): item for key, item in value.items()}
        if len(folded) < len(value):
            raise ValueError("a key is given twice, in different letter case. Keep one")
        for key in folded:
            if key not in cls.model_fields:
                raise _unknown(str(key), list(cls.model_fields), "key")
        return {key: item for key, item in folded.items() if item is not None}


class Attribute(Section):
    """An attribute's name on each side. One name stands for both."""

    left: str
    right: str

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"left": value, "right": value} if isinstance(value, str) else value

    def __str__(self) -> str:
        return self.left if self.left == self.right else f"{self.left}/{self.right}"


class DroppingSettings(Section):
    """A processor that drops records. `true` turns it on with its defaults."""

    enabled: bool = True
    attributes: tuple[str, ...] = ()

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool | str) else value


class SpamSettings(DroppingSettings):
    min_words: Annotated[int, Field(ge=0)] = 1
    phrases: tuple[Annotated[str, Field(min_length=1)], ...] = ()


class NearDuplicateSettings(DroppingSettings):
    n: Count = 3
    min_similarity: Annotated[float, Field(ge=0.5, le=1)] = 0.9


class ResumeSettings(Section):
    """Parses resumes and removes whose they are. `keep` names further columns that may count."""

    enabled: bool = True
    side: Annotated[Literal["auto", "left", "right", "both"], AnyCase] = "auto"
    keep: tuple[str, ...] = ()

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool | str) else value


class ProcessorSettings(Section):
    functions: tuple[FunctionName, ...] = ()
    postings: bool = False
    resumes: ResumeSettings = Field(default_factory=lambda: ResumeSettings(enabled=False))
    clean: bool = True
    spam: SpamSettings = Field(default_factory=lambda: SpamSettings(enabled=False))
    near_duplicates: NearDuplicateSettings = Field(
        default_factory=lambda: NearDuplicateSettings(enabled=False)
    )


class AttributeRule(Section):
    attribute: Attribute

    @classmethod
    def _expand(cls, value: Any) -> Any:
        short = isinstance(value, str) or (isinstance(value, dict) and "left" in value)
        return {"attribute": value} if short else value


class QGramRule(AttributeRule):
    q: Count = 3
    min_similarity: Annotated[float, Field(gt=0, le=1)] = 0.5


class KeywordRule(AttributeRule):
    min_shared: Count = 1
    stop_words: tuple[str, ...] = ()


class Rule(Section):
    """One blocker, or a union or intersection of rules. Exactly one key is set."""

    top_k: bool = False
    exact: AttributeRule | None = None
    qgram: QGramRule | None = None
    keyword: KeywordRule | None = None
    function: FunctionName | None = None
    union: tuple[Rule, ...] = ()
    intersection: tuple[Rule, ...] = ()

    @classmethod
    def _expand(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return {"union": value}
        if _lower(value) == "top_k":
            return {"top_k": True}
        return {value: None} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = type(self).model_fields
        if sum(bool(getattr(self, kind)) for kind in kinds) != 1:
            raise ValueError(
                f"a rule takes exactly one of {', '.join(kinds)}, such as 'exact: title'. "
                "Put several under union or intersection"
            )
        return self

    def leaves(self) -> Iterator[Rule]:
        parts = self.union or self.intersection
        if not parts:
            yield self
        for part in parts:
            yield from part.leaves()


class BlockingSettings(Section):
    k: Count = 10
    rules: Rule = Field(default_factory=lambda: Rule(top_k=True))
    min_recall: Share = 0.9
    max_pairs: Count = 20_000_000


class NegativeSettings(Section):
    """With an attribute, sampled pairs share no keyword in it. Without, they are random."""

    count: Annotated[int, Field(ge=0)] = 200
    attribute: Attribute | None = None


Phrases = tuple[Annotated[str, Field(pattern=r"\w")], ...]


class TopicSettings(Section):
    """A list stands for the keywords."""

    keywords: Phrases = ()
    headings: Phrases = ()
    examples: Phrases = ()

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"keywords": value} if isinstance(value, list | tuple) else value


class InjectionSettings(Section):
    """Sorts the sentences of long text into topics. A word stands for the classifier."""

    classifier: Annotated[Literal["none", "rules", "learned"], AnyCase] = "none"
    attributes: tuple[str, ...] = ()
    topics: dict[str, TopicSettings] = {}
    job_topics: bool = True
    leave_out: tuple[Annotated[str, AnyCase], ...] = ()
    headings: bool = True
    backbone: str = "sentence-transformers/all-MiniLM-L6-v2"
    layers: Count | None = None
    epochs: Count = 2
    sentences_a_topic: Count = 200
    min_f1: Share = 0.5

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"classifier": value} if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _topics_turn_it_on(cls, value: Any) -> Any:
        if isinstance(value, dict) and "topics" in map(_lower, value):
            return value if "classifier" in map(_lower, value) else value | {"classifier": "rules"}
        return value

    @model_validator(mode="after")
    def _has_topics(self) -> Self:
        if not self.job_topics and not {name.lower() for name in self.topics} - {"none"}:
            raise ValueError("without job_topics there is no topic. Name some under topics")
        return self


class TrainingSettings(Section):
    prior: Path | None = None
    context: bool = True
    threshold: Share | None = None
    min_f1: Share = 0.5


class RelatedSettings(Section):
    encoder: str = "auto"
    passages: Count = 4
    all_pairs: Annotated[int, Field(ge=0)] = 500_000
    max_encoded: Count = 50_000


class TransformerSection(Section):
    """What is left out comes from the preset."""

    preset: Annotated[Literal["default", "paper", "ditto"], AnyCase] = "default"
    backbone: str | None = None
    layers: Annotated[int, Field(ge=0)] | None = None
    architecture: Annotated[Literal["sequenced", "siamese"] | None, AnyCase] = None
    pooling: Annotated[Literal["auto", "homogeneous", "heterogeneous", "none"] | None, AnyCase] = (
        None
    )
    aligned: tuple[Attribute, ...] = ()
    serializer: FunctionName | None = None
    token_marks: bool | None = None
    mean_pooling: bool | None = None
    truncation: Annotated[Literal["share", "end"] | None, AnyCase] = None
    max_length: Annotated[int, Field(ge=16)] | None = None
    epochs: Count | None = None
    batch_size: Count | None = None
    learning_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    freeze_embeddings: bool | None = None
    keep_best_epoch: bool | None = None
    token_budget: Annotated[int, Field(ge=0)] | None = None
    max_rescored: Annotated[int, Field(ge=0)] = 20_000

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"preset": value} if isinstance(value, str) else value


class DeviceSettings(Section):
    kind: Annotated[Literal["auto", "cuda", "mps", "cpu"], AnyCase] = "auto"
    precision: Annotated[Literal["auto", "fp32", "bf16", "fp16"], AnyCase] = "auto"

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value


class TaskSettings(Section):
    """Paths are kept as typed: relative ones start at the folder of machop.yaml."""

    left: Path | None = None
    right: Path | None = None
    id: str | None = None
    relation: Annotated[Literal["same", "related"], AnyCase] = "same"
    matcher: Annotated[Literal["auto", "light", "sequenced", "siamese", "cascade"], AnyCase] = (
        "auto"
    )
    preset: Annotated[Literal["job-job", "job-resume"] | None, AnyCase] = None
    labels: Path | None = None
    injection: InjectionSettings = Field(default_factory=InjectionSettings)
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    processors: ProcessorSettings = Field(default_factory=ProcessorSettings)
    blocking: BlockingSettings = Field(default_factory=BlockingSettings, validate_default=True)
    related: RelatedSettings = Field(default_factory=RelatedSettings)
    negatives: NegativeSettings = Field(default_factory=NegativeSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    transformer: TransformerSection = Field(default_factory=TransformerSection)
    device: DeviceSettings = Field(default_factory=DeviceSettings)
    strategy: Annotated[
        Literal[
            "least-confidence",
            "entropy",
            "random",
            "usde",
            "bald",
            "k-centers",
            "k-means",
            "core-set",
        ],
        AnyCase,
    ] = "least-confidence"
    cardinality: Annotated[
        Literal["auto", "one-to-one", "one-to-many", "many-to-one", "many-to-many"], AnyCase
    ] = "auto"

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return with_preset(value) if isinstance(value, dict) else value

    @field_validator("blocking")
    @classmethod
    def _deeper_for_rankings(cls, given: BlockingSettings, rest: ValidationInfo) -> Any:
        if rest.data.get("relation") == "related" and "k" not in given.model_fields_set:
            return given.model_copy(update={"k": RELATED_K})
        return given


class ProjectSettings(Section):
    version: int = FORMAT_VERSION
    tasks: dict[str, TaskSettings] = {}

    @classmethod
    def _expand(cls, value: Any) -> Any:
        # Before the keys are checked, since a newer format is likely to have new ones.
        version = str(value.get("version", "")) if isinstance(value, dict) else ""
        if version.isdecimal() and int(version) > FORMAT_VERSION:
            raise ValueError(
                f"version {version} is newer than {FORMAT_VERSION}, which this Machop reads. "
                "Upgrade machop-pipeline"
            )
        return value

    @field_validator("tasks")
    @classmethod
    def _runnable(cls, tasks: dict[str, TaskSettings]) -> dict[str, TaskSettings]:
        for name, task in tasks.items():
            if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]*", name):
                raise ValueError(f"{name!r} cannot name a task. Use letters, digits, _ and -")
            if task.left is None:
                raise ValueError(f"{name!r} has no input. Add 'left:' with the path of a file")
        return tasks


def task_settings(**values: Any) -> TaskSettings:
    """Like TaskSettings(...), but a bad value raises InputError."""
    try:
        return TaskSettings(**values)
    except ValidationError as error:
        raise InputError(_explain(error)) from None


def load_project(path: Path | str) -> ProjectSettings:
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: not found. Create it with 'machop init LEFT RIGHT --task NAME'.")
    try:
        return ProjectSettings.model_validate(yaml.load(read_text(path), _TextLoader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        problem = " ".join(str(getattr(error, "problem", error)).split())
        raise InputError(
            f"{place}: {problem}. Write 'key: value' lines, indented with spaces."
        ) from None
    except ValidationError as error:
        raise InputError(f"{path}: {_explain(error)}") from None


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["type"] == "value_error":
        cause = str(first["ctx"]["error"])
    elif first["type"] == "missing":
        cause = "this key is required. Add it"
    else:
        expected = {
            "model_type": "It should hold 'key: value' lines",
            "tuple_type": "It should be a list, such as [a, b]",
            "path_type": "It should be a path",
            "float_parsing": "It should be a number, such as 0.9",
        }.get(first["type"], first["msg"].replace("Input", "It", 1))
        cause = f"{first['input']!r} is not valid. {expected}"
    key = ".".join(map(str, first["loc"]))
    return f"{key}: {cause}." if key else f"{cause}."


class _TextLoader(yaml.SafeLoader):
    """Leaves typing to the settings, so that a column named `no` or `007` keeps its name."""

    yaml_implicit_resolvers = {
        start: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        names = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in names[:position]:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)
