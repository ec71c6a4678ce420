"""Connects to a PostgreSQL database that holds one of the stores."""

from importlib.util import find_spec

from shortlist.config.redaction import redact
from shortlist.config.services import variable
from shortlist.errors import InputError, Unreachable


def reachable_url(url: str, setting: str) -> str:
    """The URL as SQLAlchemy needs it. One connection is tried, since Dagster and MLflow retry a mistake for minutes."""
    import sqlalchemy

    if not find_spec("dagster_postgres"):
        raise InputError(f"services.{setting} needs a PostgreSQL driver. Install Shortlist with its `postgres` extra.")
    parsed = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg2")
    parsed = parsed.set(query={"connect_timeout": "10", **parsed.query})
    try:
        sqlalchemy.create_engine(parsed, poolclass=sqlalchemy.NullPool).connect().close()
    except sqlalchemy.exc.DBAPIError as error:
        reason = redact(str(error.orig)).strip().partition("\n")[0]
        raise Unreachable(f"Cannot open the database of services.{setting} ({variable(setting)}): {reason}.") from None
    return parsed.render_as_string(hide_password=False)
