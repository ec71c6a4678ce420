"""The `[tuning]` table of `shortlist.toml`."""

from typing import Annotated, Any

from pydantic import Field

from shortlist.config.section import Section


class TuningSettings(Section):
    """How each model's settings are chosen. A setting fixed in a model's spec is never searched."""

    trials: int | None = Field(default=None, ge=0, le=10_000)
    """How many settings Optuna tries for each model that has no grid. With 0, models keep their defaults.

    If unset, named models keep theirs, and the quick ones of a default run get 8 trials on small data.
    """
    at_once: int = Field(default=1, ge=1, le=1000)
    """How many settings Optuna samples before it sees their results. A cluster tries them side by side."""
    grid: dict[str, dict[str, Annotated[list[Any], Field(min_length=1)]]] = Field(default_factory=dict)
    """For a model's name, the values to try for each setting. Every combination is tried."""
    folds: int | None = Field(default=None, ge=2, le=50)
    """Validate each trial by cross-validation in this many folds of the non-test data, not on the validation part."""
    metric: str | None = None
    """The metric that chooses settings and the champion. The default is `map@` the length of the lists."""
