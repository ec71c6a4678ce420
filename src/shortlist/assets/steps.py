"""The `step` decorator, which defines assets that may be skipped, and what such a step can tell Dagster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import dagster as dg

from shortlist.assets.lists import has_new_input, holding_back
from shortlist.assets.metadata import table_metadata
from shortlist.assets.resources import ShortlistResource
from shortlist.config.list_names import DEFAULT_LIST, suffixed
from shortlist.pipeline.workspace import Workspace

KIND_TAG = "list_asset"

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


def list_asset(kind: str, list_name: str, **attributes: Any) -> dg.AssetSpec:
    """One list's asset of a kind that every list has. Jobs select these by their tag."""
    return dg.AssetSpec(suffixed(kind, list_name), tags={KIND_TAG: kind, "list": list_name}, **attributes)


def step(
    *specs: dg.AssetSpec,
    checks: Sequence[dg.AssetCheckSpec] = (),
    when: Callable[[Step], bool] = has_new_input,
    config: type[dg.Config] | None = None,
    needs_input: bool = True,
    list_name: str | None = None,
) -> Callable[[StepFunction], dg.AssetsDefinition]:
    """Define the assets that one function writes. An asset or check for which it yields nothing shows as skipped.

    The function runs `when` a condition is met, even if some of its dependencies were skipped, or without
    `needs_input`, all of them. With `list_name`, it gets that list's workspace, in runs that are for that list.
    """
    assets = {spec.key.to_python_identifier(): spec.key for spec in specs}
    checks_by_output = {check.get_python_identifier(): check for check in checks}
    upstream = sorted({dep.asset_key for spec in specs for dep in spec.deps} - set(assets.values()))
    inputs, outputs = {key.to_python_identifier(): key for key in upstream}, [*assets, *checks_by_output]

    def define(function: StepFunction) -> dg.AssetsDefinition:
        name = next(iter(assets)) if len(assets) == 1 else suffixed(function.__name__, list_name or DEFAULT_LIST)
        name = name.replace("-", "_")

        @dg.op(
            name=f"run_{name}" if inputs else name,
            config_schema=config.to_fields_dict() if config else None,
            ins={"after": dg.In(dg.Nothing)} if inputs else {},
            out={output: dg.Out(dg.Nothing, is_required=False) for output in outputs},
        )
        def run(context: dg.OpExecutionContext, shortlist: ShortlistResource) -> Iterator[Any]:
            with shortlist.step() as work:
                for one in [work] if list_name is None else [w for w in work.lists() if w.list_name == list_name]:
                    if when(current := Step(one, context, shortlist)):
                        with holding_back(current, one) if list_name else nullcontext():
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
