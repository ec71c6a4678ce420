"""The settings of `shortlist.toml`."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from shortlist.config.events import EventSettings
from shortlist.config.list_names import DEFAULT_LIST, LIST_NAME
from shortlist.config.lists import ListSettings, about_list
from shortlist.config.redaction import note_secrets
from shortlist.config.section import Section
from shortlist.config.services import ServicesSettings
from shortlist.config.source import ItemTableSettings, SourceSettings, UserTableSettings, Zone
from shortlist.config.tuning import TuningSettings
from shortlist.errors import InputError, suggest

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]

ABOUT_LOADING = frozenset({"source", "items", "users", "ingest", "validation"})
"""The sections that decide how files are read and accepted, and nothing after that."""


class IngestSettings(Section):
    """How a new file relates to those already loaded."""

    mode: Literal["append", "snapshot", "keyed"] = "append"
    """`append` adds each file to history; `snapshot` replaces the last export; `keyed` updates by `source.event_id`."""
    overlap: Literal["hold", "skip", "keep"] = "hold"
    """For a file that largely repeats loaded rows: hold it, load only its new rows, or load every row."""
    max_overlap: Share = 0.5
    """The share of repeated rows from which a file counts as largely repeating."""
    settle_seconds: Annotated[float, Field(ge=0, le=3600)] = 5
    """How long a file in the inbox must have stayed unchanged before it is read."""


class Expectation(Section):
    """A Great Expectations expectation on the rows of each new file. Other keys are its arguments."""

    model_config = ConfigDict(extra="allow")

    type: str
    """Its name, such as `expect_column_values_to_be_between`."""
    severity: Literal["critical", "warning"] = "critical"
    """A critical failure refuses the file."""


class ValidationSettings(Section):
    """What makes a row, or a whole file, bad."""

    max_bad_share: Share = 0.2
    """A file with a larger share of bad rows is refused whole."""
    rating_scale: tuple[float, float] | None = None
    """The lowest and highest valid rating. Learnt from the first files when they are plainly out of 5, 10 or 100."""
    earliest: date = date(1970, 1, 1)
    """Rows before this day are bad, as are rows more than a day in the future."""
    unlisted_items: Literal["warn", "quarantine"] = "warn"
    """What happens to rows whose item is missing from the item table, when there is one."""
    one_data_set: bool = True
    """Refuse a file that plainly belongs to another data set."""
    expectations: tuple[Expectation, ...] = ()
    """Your own expectations, one `[[validation.expectations]]` table each."""

    @field_validator("rating_scale")
    @classmethod
    def _rises(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("give the lowest rating first, as in [1, 5]")
        return scale


class PrivacySettings(Section):
    """The shareable table, and the groups that stand in for customers' attributes."""

    anonymise: bool = True
    """Without it there is no shareable table, and models use no attributes. Pseudonyms are used regardless."""
    k: Count = 10
    """The fewest customers in a group."""
    min_customers: Count | None = None
    """Businesses with fewer distinct customers are left out of the shareable table. By default, k."""
    amount_bins: tuple[float, ...] = (5, 10, 20, 50, 100, 200, 500, 1000)
    """The rising edges of the bins for amounts."""

    @field_validator("amount_bins")
    @classmethod
    def _rise(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if not edges or edges[0] <= 0 or list(edges) != sorted(set(edges)):
            raise ValueError("give rising numbers above zero, as in [10, 50, 100]")
        return edges


class FeatureSettings(Section):
    """The `customer_features` table. Models have settings of their own for the same choices."""

    by: Literal["count", "spend"] = "count"
    """Whether histograms hold shares of transactions or of money."""
    top_businesses: Count = 100
    """How many businesses a customer's histogram keeps."""


class TrainingSettings(Section):
    """Which users and items the models learn from. Every user still gets a list."""

    min_per_user: Count = 1
    """Users with fewer distinct items are not learnt from, and get the popular list."""
    min_per_item: Count = 1
    """Items with fewer distinct users are not learnt from."""


class EngineSettings(Section):
    """Details of Apache Spark, when `spark` is set."""

    jars: tuple[str, ...] = ()
    """Ready Delta jars, for a closed network. Without them Spark downloads Delta once, through Maven."""
    config: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """Spark properties, such as `"spark.driver.memory" = "8g"`."""
    python: str | None = None
    """The Python that executors run. By default, the one at the driver's own path, or a Connect server's."""
    environment: str | None = None
    """A [packed environment](cluster.md#libraries) to send to executors whose Python lacks the libraries."""
    wait_seconds: Annotated[float, Field(gt=0, le=86_400)] = 600
    """How long to wait for a cluster's first executor."""
    distribute: Literal["auto", "always", "never"] = "auto"
    """Whether files are read, and models trained and scored, on the executors. `auto` decides by the data's size."""


class AutomationSettings(Section):
    """What happens unattended, while `shortlist ui` or another Dagster daemon runs."""

    on_arrival: Literal["refresh", "retrain"] = "refresh"
    """What a new file in the inbox starts once lists are published: folding it into their model, or a whole run."""
    schedule: str = "0 2 * * *"
    """When models are retrained if anything is new, as a cron expression."""
    compare_days: Annotated[float, Field(ge=0)] = 7
    """How often runs on large data compare all the models. In between they refit the champion. With 0, every run."""
    maintenance: str = "0 4 * * 0"
    """When tables are compacted and vacuumed, as a cron expression."""
    timezone: Zone = "UTC"
    """The time zone of both schedules."""
    stale_hours: Annotated[float, Field(gt=0)] = 48
    """Lists older than this fail their freshness policy."""
    retention_days: Annotated[int, Field(ge=0)] = 7
    """How long replaced table versions and replaced models are kept."""
    webhook: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    """A URL that receives a JSON message when a run fails or a file is refused or held."""


class Settings(ListSettings):
    """Everything that `shortlist.toml` can say. A command's flag sets one of these for that call."""

    rating_models: tuple[str, ...] = ()
    """The models that compete to answer `shortlist predict`. By default, a few of the strongest."""
    split: str | None = None
    """How data is held out, as a spec such as `latest` or `kfold:folds=5`. By default by date, given times."""
    evaluation_users: Annotated[int, Field(ge=0)] = 5000
    """Models are measured on a sample of about so many of the customers with held-out events. With 0, on all."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Seeds splits and models."""
    spark: str | None = None
    """Run on Apache Spark (`local`, `spark://…`, `yarn`, `k8s://…`, `sc://…`) instead of the embedded engine."""
    source: SourceSettings = SourceSettings()
    events: EventSettings = EventSettings()
    items: ItemTableSettings = ItemTableSettings()
    users: UserTableSettings = UserTableSettings()
    ingest: IngestSettings = IngestSettings()
    validation: ValidationSettings = ValidationSettings()
    privacy: PrivacySettings = PrivacySettings()
    features: FeatureSettings = FeatureSettings()
    training: TrainingSettings = TrainingSettings()
    tuning: TuningSettings = TuningSettings()
    lists: dict[str, ListSettings] = Field(default_factory=dict)
    engine: EngineSettings = EngineSettings()
    automation: AutomationSettings = AutomationSettings()
    services: ServicesSettings = ServicesSettings()

    @model_validator(mode="before")
    @classmethod
    def _note_secrets(cls, values: Any) -> Any:
        if isinstance(values, dict):
            note_secrets({key: values.get(key) for key in ("spark", "engine", "automation", "services")})
        return values

    @field_validator("spark")
    @classmethod
    def _names_a_spark(cls, target: str | None) -> str | None:
        if target and not re.fullmatch(r"local(\[(\d+|\*)\])?|yarn|(spark|k8s|sc)://\S+", target):
            raise ValueError("use local, spark://HOST:PORT, yarn, k8s://… or sc://HOST:PORT")
        return target

    @model_validator(mode="after")
    def _lists_are_sound(self) -> Self:
        for name in self.lists:
            if name == DEFAULT_LIST:
                raise ValueError(f"lists.{name}: that is the top-level list's name. Choose another")
            if not re.fullmatch(LIST_NAME, name):
                raise ValueError(f"lists.{name}: a name is a small letter, then up to 39 more, digits, _ or -")
            if "-" in name and sum(other.replace("-", "_") == name.replace("-", "_") for other in self.lists) > 1:
                raise ValueError(f"lists.{name}: two names must differ in more than _ and -")
            if "non_products" in self.lists[name].rules.model_fields_set:
                raise ValueError(f"lists.{name}.rules.non_products belongs under [rules], as all lists learn alike")
        for name in self.list_names:
            if conflict := self.for_list(name).conflict():
                raise ValueError(about_list(name, conflict))
        return self

    @model_validator(mode="after")
    def _keyed_has_a_key(self) -> Self:
        if self.ingest.mode == "keyed" and not self.source.event_id:
            raise ValueError('ingest.mode = "keyed" needs source.event_id, the column that identifies an event')
        return self

    @property
    def list_names(self) -> list[str]:
        return [DEFAULT_LIST, *self.lists]

    def for_list(self, name: str, flags: Mapping[str, Any] | None = None) -> Self:
        """The settings as one list has them: its own over the top level's, and `flags` over both."""
        if name not in self.list_names:
            raise InputError(f"There is no list '{name}'. {suggest(name, self.list_names)}")
        settings = self.model_copy(update={"lists": {}}).overridden_by(self.lists.get(name) or ListSettings())
        if flags:
            settings = settings.overridden_by(ListSettings.parse(flags, "Options"))
            if conflict := settings.conflict():
                raise InputError(f"Options: {about_list(name, conflict)}.")
        return settings
