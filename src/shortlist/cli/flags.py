"""The arguments and flags that several commands share."""

from typing import Annotated, Any

from typer import Argument, Option


def _column(what: str) -> Any:
    return Option(metavar="COLUMN", help=f"The column of {what}.", rich_help_panel="Columns, if not named as usual")


def _loading(help: str, metavar: str | None = None) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Loading")


def _modelling(help: str, metavar: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Models, for this call alone")


Files = Annotated[list[str] | None, Argument(metavar="FILE", help="Ratings or transactions: files, folders, globs.")]
HomeFolder = Annotated[
    str | None, Option("--home", metavar="DIR", help="The home. Default: SHORTLIST_HOME, or ./shortlist-home.")
]
Spark = Annotated[
    str | None, Option(metavar="MASTER", help="Run on Apache Spark: local, spark://…, yarn, k8s://… or sc://….")
]
Lists = Annotated[
    list[str] | None, Option("--list", metavar="NAME", help="Only this list. Repeat it for more. Default: all.")
]
OneList = Annotated[
    str | None, Option("--list", metavar="NAME", help="A list of shortlist.toml. Default: the top-level one.")
]

User = Annotated[str | None, _column("customer ids")]
Item = Annotated[str | None, _column("item ids")]
Rating = Annotated[str | None, _column("ratings")]
Amount = Annotated[str | None, _column("amounts paid")]
Time = Annotated[str | None, _column("times")]
EventId = Annotated[str | None, _column("event ids, for --mode keyed")]
EventType = Annotated[str | None, _column("event types, such as view and purchase")]
Order = Annotated[str | None, _column("orders or baskets")]

Orders = Annotated[str | None, _loading("A table of orders, which gives lines their customer and time.", "FILE")]
Items = Annotated[list[str] | None, _loading("A table of items, with titles and tags.", "FILE")]
Users = Annotated[list[str] | None, _loading("A table of customers' attributes.", "FILE")]
Encoding = Annotated[str | None, _loading("The encoding of text files, if not UTF-8, such as cp1252.", "NAME")]
Mode = Annotated[str | None, _loading("append (the default), snapshot or keyed.", "MODE")]
Overlap = Annotated[str | None, _loading("For a file that largely repeats others: hold, skip or keep.", "CHOICE")]
Replace = Annotated[list[str] | None, _loading("A loaded file, by name or batch, that FILE replaces.", "LOADED")]
Withdraw = Annotated[list[str] | None, _loading("A loaded file, by name or batch, to take out.", "LOADED")]
Reload = Annotated[
    bool, Option("--reload", help="Read FILE again, though it was loaded before.", rich_help_panel="Loading")
]

Models = Annotated[list[str] | None, _modelling("A model, such as als or als:rank=64. Repeat it for more.", "SPEC")]
RatingModels = Annotated[list[str] | None, _modelling("A model of ratings, such as bpmf. Repeat it for more.", "SPEC")]
Split = Annotated[str | None, _modelling("How to hold data out, such as date, latest or kfold:folds=5.", "SPEC")]
Top = Annotated[int | None, _modelling("The length of each list. Default: 20.", "N")]
Trials = Annotated[int | None, _modelling("How many settings to try for each model.", "N")]
Accept = Annotated[bool, Option("--accept", help="Publish even if the lists fail a comparison of quality.")]
Seed = Annotated[int | None, _modelling("Seeds the split and the models.", "N")]
