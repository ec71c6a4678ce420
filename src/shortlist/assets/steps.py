"""The `step` decorator, which defines assets that may be skipped, and what such a step can tell Dagster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from shortlist.assets.metadata import table_metadata
from shortlist.assets.resources import ShortlistResource
from shortlist.pipeline.prepare.identities import require_interactions
from shortlist.pipeline.publish.checks import ListCheck
from shortlist.pipeline.publish.publishing import is_up_to_date
from shortlist.pipeline.publish.refresh import needs_refresh
from shortlist.pipeline.publish.rollback import needs_new_lists, rollback_target
from shortlist.pipeline.train.nightly import refit_check
from shortlist.pipeline.workspace import Workspace, log

REFRESH, ROLLBACK = "refresh", "rollback"
"""The jobs in which the publishing steps do something other than publish a new model."""

type StepEvent = dg.MaterializeResult[None] | dg.AssetCheckResult | dg.AssetObservation
type StepFunction = Callable[[Step], Iterable[StepEvent]]


@dataclass(frozen=True)
class Step:
    """One step of a run: its workspace, its Dagster context and the run's options."""

    work: Workspace
    context: dg.OpExecutionContext
    options: ShortlistResource

    @property
    def job(self) -> str:
        return self.context.run.job_name

    def written(self, table: str, metadata: dict[str, Any] | None = None, version: str | None = None) -> StepEvent:
        """The materialisation of a table. While its `version` stays the same, assets downstream count as current."""
        return dg.MaterializeResult(
            asset_key=table,
            metadata=table_metadata(self.work.lake, table) | (metadata or {}),
            data_version=dg.DataVersion(version) if version else None,
        )

    def absent(self, key: str | list[str], reason: str) -> StepEvent:
        """Show an asset as not materialised, whatever earlier runs made, and say why."""
        if self.context.instance.get_latest_materialization_event(dg.AssetKey(key)):
            self.context.instance.wipe_assets([dg.AssetKey(key)])
        return dg.AssetObservation(key, description=reason, metadata={"skipped": reason})

    def tag(self, name: str, value: str) -> None:
        """Label the run in Dagster's list of runs."""
        self.context.instance.add_run_tags(self.context.run.run_id, {name: value})


def has_new_input(step: Step) -> bool:
    """Whether the run has anything to do after ingesting. Its first such step decides for all."""
    return step.work.keep("has new input", None, lambda: _has_new_input(step))


def _has_new_input(step: Step) -> bool:
    work = step.work
    if step.job == ROLLBACK:
        return needs_new_lists(work, rollback_target(work))
    is_new = needs_refresh(work) if step.job == REFRESH else not (step.options.skip_unchanged and is_up_to_date(work))
    if is_new:
        require_interactions(work)
    else:
        log.info("Nothing is new, so the published lists stand")
        step.tag("skipped", "nothing new")
    return is_new


def refit_only(step: Step) -> ListCheck | None:
    """The published model's check, if the run refits that model and compares no others."""
    return refit_check(step.work) if step.job == "publish" and step.options.skip_unchanged else None


def compares_models(step: Step) -> bool:
    return has_new_input(step) and not refit_only(step)


def step(
    *specs: dg.AssetSpec,
    checks: Sequence[dg.AssetCheckSpec] = (),
    when: Callable[[Step], bool] = has_new_input,
    config: type[dg.Config] | None = None,
    needs_input: bool = True,
) -> Callable[[StepFunction], dg.AssetsDefinition]:
    """Define the assets that one function writes. An asset or check for which it yields nothing shows as skipped.

    The function runs `when` a condition is met, even if some of its dependencies were skipped, or without
    `needs_input`, all of them.
    """
    assets = {spec.key.to_python_identifier(): spec.key for spec in specs}
    checks_by_output = {check.get_python_identifier(): check for check in checks}
    upstream = sorted({dep.asset_key for spec in specs for dep in spec.deps} - set(assets.values()))
    inputs, outputs = {key.to_python_identifier(): key for key in upstream}, [*assets, *checks_by_output]

    def define(function: StepFunction) -> dg.AssetsDefinition:
        name = next(iter(assets)) if len(assets) == 1 else function.__name__

        @dg.op(
            name=f"run_{name}" if inputs else name,
            config_schema=config.to_fields_dict() if config else None,
            ins={"after": dg.In(dg.Nothing)} if inputs else {},
            out={output: dg.Out(dg.Nothing, is_required=False) for output in outputs},
        )
        def run(context: dg.OpExecutionContext, shortlist: ShortlistResource) -> Iterator[Any]:
            with shortlist.step() as work:
                if when(current := Step(work, context, shortlist)):
                    yield from function(current)

        return dg.AssetsDefinition(
            node_def=_with_fan_in(run, name, list(inputs), outputs, needs_input) if inputs else run,
            specs=specs,
            keys_by_input_name=inputs,
            keys_by_output_name=assets,
            check_specs_by_output_name=checks_by_output,
        )

    return define


@dg.op(out=dg.Out(dg.Nothing))
def start() -> None:
    """An input that is never skipped."""


def _with_fan_in(
    op: dg.OpDefinition, name: str, inputs: list[str], outputs: list[str], needs_input: bool
) -> dg.GraphDefinition:
    """A graph of one op, which gets all the graph's inputs as one.

    Dagster skips an op when any of its inputs is skipped, so one failed model would stop the leaderboard. A fan-in
    counts as skipped only when all of its sources are.
    """

    @dg.graph(name=name, ins=dict.fromkeys(inputs, dg.GraphIn()), out=dict.fromkeys(outputs, dg.GraphOut()))
    def graph(**sources: Any) -> Any:
        results = op.alias("run")(after=[*sources.values(), *([] if needs_input else [start()])])
        return dict(zip(outputs, results if len(outputs) > 1 else [results], strict=True))

    return graph
