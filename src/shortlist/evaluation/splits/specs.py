"""The kinds of split and their settings, read from specs such as `kfold:folds=5`."""

from datetime import UTC, datetime
from typing import Annotated, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from shortlist.config.section import Section
from shortlist.config.spec import split_spec
from shortlist.errors import InputError, suggest

Share = Annotated[float, Field(gt=0, lt=1)]
MAX_FOLDS = 50


class SplitSpec(Section):
    """A way to hold data out. Each kind is a subclass, whose fields are its settings."""

    kind: ClassVar[str]
    needs_times: ClassVar[bool] = False

    @classmethod
    def parse(cls, text: str) -> SplitSpec:  # type: ignore[override]
        name, written = split_spec(text)
        if name not in KINDS:
            raise InputError(f"There is no split '{name}'. {suggest(name, KINDS)}")
        return super(SplitSpec, KINDS[name]).parse(written, f"Split '{name}'")

    @property
    def file(self) -> str | None:
        """The file that names the test pairs, if the split has one."""
        return None

    def __str__(self) -> str:
        written = self.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)
        settings = ",".join(f"{key}={_as_written(value)}" for key, value in written.items())
        return f"{self.kind}:{settings}" if settings else self.kind


class DateSplit(SplitSpec):
    """Everything from one moment on."""

    kind = "date"
    needs_times = True
    share: Share = 0.1
    """The share of the events to hold out."""
    cutoff: str | None = None
    """The first moment held out, in ISO form, in place of a share. UTC unless it names an offset."""

    @field_validator("cutoff")
    @classmethod
    def _is_a_date(cls, text: str | None) -> str | None:
        try:
            datetime.fromisoformat(text or "1970-01-01")
        except ValueError:
            raise ValueError("write it like 2024-03-31 or 2024-03-31T18:00") from None
        return text

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.cutoff and "share" in self.model_fields_set:
            raise ValueError("give 'share' or 'cutoff', not both")
        return self

    @property
    def moment(self) -> datetime | None:
        if self.cutoff is None:
            return None
        moment = datetime.fromisoformat(self.cutoff)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


class RollingSplit(SplitSpec):
    """Successive periods at the end of the data, each predicted from what came before it."""

    kind = "rolling"
    needs_times = True
    windows: int = Field(default=3, ge=1, le=MAX_FOLDS)
    """The number of periods."""
    share: Share = 0.05
    """The share of the events in each period."""
    days: float | None = Field(default=None, gt=0, le=36_500)
    """The length of each period, in place of a share."""

    @model_validator(mode="after")
    def _one_rule_that_fits(self) -> Self:
        if self.days and "share" in self.model_fields_set:
            raise ValueError("give 'share' or 'days', not both")
        if not self.days and (self.windows + 1) * self.share >= 1:
            raise ValueError("the windows and one more for validation leave nothing to train on; lower 'share'")
        return self


class LatestSplit(SplitSpec):
    """Each user's latest events, by share."""

    kind = "latest"
    needs_times = True
    share: Share = 0.2
    """The share of each user's events to hold out, rounded up."""


class LastSplit(SplitSpec):
    """Each user's latest events, by number."""

    kind = "last"
    needs_times = True
    n: int = Field(default=1, ge=1, le=1_000_000)
    """How many of each user's events to hold out."""


class PairsSplit(SplitSpec):
    """Distinct pairs of user and item at random, each with all its events."""

    kind = "pairs"
    share: Share = 0.2
    """The chance that a pair is held out."""


class RandomSplit(SplitSpec):
    """Single events at random."""

    kind = "random"
    share: Share = 0.2
    """The chance that an event is held out."""


class KFoldSplit(SplitSpec):
    """Distinct pairs divided into folds, each of which is the test part once."""

    kind = "kfold"
    folds: int = Field(default=5, ge=2, le=MAX_FOLDS)
    """The number of folds."""


class PredefinedSplit(SplitSpec):
    """The pairs that a file lists."""

    kind = "predefined"
    path: str = Field(alias="file")
    """A file of tab-separated test pairs, or a test file in the form of the data."""

    @property
    def file(self) -> str:
        return self.path


def _as_written(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


KINDS: dict[str, type[SplitSpec]] = {split.kind: split for split in SplitSpec.__subclasses__()}
