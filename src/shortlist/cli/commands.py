"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shortlist.cli import flags, show

if TYPE_CHECKING:
    from shortlist.api.runs import RunResult

app = typer.Typer(
    help="Ratings or transactions in, recommendation tables out.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["--help", "-h"]},
    pretty_exceptions_enable=False,
)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"shortlist {version('shortlist')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    pass


def _published(start: Callable[[], RunResult]) -> RunResult:
    from shortlist.api.runs import FilesTurnedAway

    try:
        result = start()
    except FilesTurnedAway as error:
        if error.result.published:
            show.outcome(error.result.home, error.result.list_name)
        raise
    show.outcome(result.home, result.list_name)
    return result


def _given(context: typer.Context) -> dict[str, Any]:
    """A command's flags under the API's names for them."""
    given = {name: list(v) if isinstance(v, tuple) else v for name, v in context.params.items() if name != "files"}
    return {"list" if name in ("lists", "list_name") else name: value for name, value in given.items()}


@app.command()
def demo(
    home: Annotated[str | None, typer.Option(metavar="DIR", help="Default: ./shortlist-demo.")] = None,
    spark: flags.Spark = None,
) -> None:
    """Run the whole pipeline on generated card transactions."""
    from shortlist.api.demo import demo

    show.next_steps(_published(lambda: demo(home, spark=spark)).home)


@app.command()
def init(home: flags.HomeFolder = None) -> None:
    """Make a home: a settings file, an inbox and an empty lake."""
    from shortlist.api.runs import init

    root = init(home)
    print(f"The home is {root}.\nPut files in {root / 'inbox'}, or name them: shortlist run FILE")


@app.command()
def run(
    context: typer.Context,
    files: flags.Files = None,
    user: flags.User = None,
    item: flags.Item = None,
    rating: flags.Rating = None,
    amount: flags.Amount = None,
    time: flags.Time = None,
    event_id: flags.EventId = None,
    event_type: flags.EventType = None,
    order: flags.Order = None,
    orders: flags.Orders = None,
    items: flags.Items = None,
    users: flags.Users = None,
    encoding: flags.Encoding = None,
    mode: flags.Mode = None,
    overlap: flags.Overlap = None,
    replace: flags.Replace = None,
    withdraw: flags.Withdraw = None,
    reload: flags.Reload = False,
    model: flags.Models = None,
    split: flags.Split = None,
    top: flags.Top = None,
    trials: flags.Trials = None,
    seed: flags.Seed = None,
    lists: flags.Lists = None,
    force: Annotated[bool, typer.Option("--force", help="Retrain even if nothing has changed.")] = False,
    accept: flags.Accept = False,
    spark: flags.Spark = None,
    home: flags.HomeFolder = None,
) -> None:
    """Take in the files and the inbox, compare the models, and publish the best one's lists."""
    from shortlist.api.runs import run

    _published(lambda: run(files or [], **_given(context)))


@app.command()
def ingest(
    context: typer.Context,
    files: flags.Files = None,
    user: flags.User = None,
    item: flags.Item = None,
    rating: flags.Rating = None,
    amount: flags.Amount = None,
    time: flags.Time = None,
    event_id: flags.EventId = None,
    event_type: flags.EventType = None,
    order: flags.Order = None,
    orders: flags.Orders = None,
    items: flags.Items = None,
    users: flags.Users = None,
    encoding: flags.Encoding = None,
    mode: flags.Mode = None,
    overlap: flags.Overlap = None,
    replace: flags.Replace = None,
    withdraw: flags.Withdraw = None,
    reload: flags.Reload = False,
    spark: flags.Spark = None,
    home: flags.HomeFolder = None,
) -> None:
    """Take in the files and the inbox, as far as the interactions table."""
    from shortlist.api.runs import ingest

    show.ingested(ingest(files or [], **_given(context)).home)


@app.command()
def refresh(
    context: typer.Context,
    files: flags.Files = None,
    orders: flags.Orders = None,
    items: flags.Items = None,
    users: flags.Users = None,
    encoding: flags.Encoding = None,
    lists: flags.Lists = None,
    accept: flags.Accept = False,
    spark: flags.Spark = None,
    home: flags.HomeFolder = None,
) -> None:
    """Take in the files and the inbox, and fold them into the published model without retraining."""
    from shortlist.api.runs import refresh

    refresh(files or [], **_given(context))


@app.command()
def predict(
    pairs: Annotated[str, typer.Argument(metavar="PAIRS", help="A file of users and items.")],
    out: Annotated[str, typer.Argument(metavar="OUT", help="Ends with .csv, .parquet or .jsonl.")],
    encoding: flags.Encoding = None,
    model: flags.RatingModels = None,
    trials: flags.Trials = None,
    spark: flags.Spark = None,
    home: flags.HomeFolder = None,
) -> None:
    """Predict a rating for each pair, with the best rating model. It is built when first needed."""
    from shortlist.api.published import predict_file

    count = predict_file(pairs, out, home=home, encoding=encoding, rating_models=model, trials=trials, spark=spark)
    show.note(f"Wrote {count:,} predictions to {out}")


@app.command()
def evaluate(
    context: typer.Context,
    files: flags.Files = None,
    user: flags.User = None,
    item: flags.Item = None,
    rating: flags.Rating = None,
    amount: flags.Amount = None,
    time: flags.Time = None,
    event_type: flags.EventType = None,
    order: flags.Order = None,
    orders: flags.Orders = None,
    items: flags.Items = None,
    users: flags.Users = None,
    encoding: flags.Encoding = None,
    model: flags.Models = None,
    split: flags.Split = None,
    top: flags.Top = None,
    trials: flags.Trials = None,
    seed: flags.Seed = None,
    list_name: flags.OneList = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every metric, as JSON.")] = False,
    spark: flags.Spark = None,
    home: flags.HomeFolder = None,
) -> None:
    """Compare models without publishing: on the files, or else on the home's data."""
    from shortlist.api.comparing import compare

    rows = compare(files or [], **{name: value for name, value in _given(context).items() if name != "as_json"})
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        show.leaderboard(rows)


@app.command()
def export(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="Such as recommendations, leaderboard or quarantine.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="Ends with .csv, .parquet or .jsonl.")],
    list_name: flags.OneList = None,
    home: flags.HomeFolder = None,
) -> None:
    """Write a table to a file."""
    from shortlist.api.tables import export

    show.note(f"Wrote {export(table, file, home=home, list=list_name):,} rows to {file}")


@app.command()
def recommend(
    user: Annotated[str, typer.Argument(metavar="USER")], list_name: flags.OneList = None, home: flags.HomeFolder = None
) -> None:
    """Show a customer's published list beside their history."""
    show.customer(user, home, list_name)


@app.command()
def similar(item: Annotated[str, typer.Argument(metavar="ITEM")], home: flags.HomeFolder = None) -> None:
    """Show the items most like an item."""
    show.similar(item, home)


@app.command()
def report(home: flags.HomeFolder = None) -> None:
    """Write a page for each list, on the data, privacy and the models, and print the first one's path."""
    from shortlist.api.published import report

    print(report(home))


@app.command()
def rollback(list_name: flags.OneList = None, home: flags.HomeFolder = None) -> None:
    """Put back one list's previous tables, with their model and its alias in MLflow."""
    from shortlist.api.published import rollback

    print(f"The published lists are again those of {rollback(home, list=list_name)}.")
    show.other_lists(home, list_name)


@app.command()
def check_model(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A model's name, or module:Class.")],
    home: flags.HomeFolder = None,
) -> None:
    """Run the conformance suite on a model. Exits 1 if it fails a check."""
    from shortlist.models.conformance import check_model

    show.checks(spec, results := check_model(spec))
    raise typer.Exit(int(any(result.status == "failed" for result in results)))


@app.command()
def forget(
    users: Annotated[list[str], typer.Argument(metavar="USER")],
    undo: Annotated[bool, typer.Option("--undo", help="Let these ids into later loads again.")] = False,
    home: flags.HomeFolder = None,
) -> None:
    """Erase customers from every table, table history and model, and keep them out of later loads.

    The models are then trained again. Erased rows cannot be brought back, and no earlier lists remain to roll back to.
    """
    from shortlist.api.forgetting import forget

    (show.let_in if undo else show.erased)(forget(*users, home=home, undo=undo))


@app.command()
def loads(home: flags.HomeFolder = None) -> None:
    """List every file that was offered, and what became of its rows."""
    show.loads(home)


@app.command()
def models(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Show its settings.")] = None,
    home: flags.HomeFolder = None,
) -> None:
    """List the models, or one model's settings."""
    show.model_settings(name) if name else show.models()


@app.command()
def maintain(home: flags.HomeFolder = None) -> None:
    """Compact the tables, and delete versions past the retention period."""
    from shortlist.api.runs import maintain

    maintain(home)


@app.command()
def doctor(spark: flags.Spark = None, home: flags.HomeFolder = None) -> None:
    """Check storage, MLflow, Java, Delta and each executor, and name the fix for each fault. Exits 1 on a fault."""
    from shortlist.api.diagnosis import doctor

    findings = doctor(home, spark=spark)
    show.table("Checks", ["check", "result", "detail"], [[f.check, f.status, f.detail] for f in findings])
    raise typer.Exit(int(any(finding.status == "failed" for finding in findings)))


@app.command()
def ui(
    host: Annotated[str, typer.Option(help="The address to listen on. There is no login.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="Dagster's port.")] = 3000,
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535, help="MLflow's port.")] = 5000,
    reports_port: Annotated[int, typer.Option(min=1, max=65535, help="The port of Data Docs and reports.")] = 3001,
    home: flags.HomeFolder = None,
) -> None:
    """Start Dagster, with its inbox sensor and schedules, and MLflow. Ctrl-C stops both."""
    from shortlist.orchestration.servers import serve
    from shortlist.storage.home import Home

    serve(Home.at(home), host, port, mlflow_port, reports_port)
