"""Where a home keeps its tables and its two stores, when not in its own folder."""

import os
import re
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import ValidationInfo, field_validator

from shortlist.config.redaction import redact
from shortlist.config.section import Section
from shortlist.errors import InputError

_POSTGRES = r"postgres(ql)?(\+\w+)?://"
_FORMS = {
    "lake": (r"s3://[a-z0-9][a-z0-9.-]+(/[\w=-][\w.=-]*)*", "use s3://BUCKET/FOLDER, in letters, digits and - _ . ="),
    "s3_endpoint": (r"https?://[^\s/@?#]+", "use https://HOST or http://HOST:PORT, with no path or credentials"),
    "s3_region": (r"[\w-]+", "name a region, such as eu-west-2"),
    "dagster_store": (_POSTGRES + r"\S+", "use postgresql://USER@HOST:PORT/DATABASE"),
    "mlflow_store": (rf"({_POSTGRES}|https?://)\S+", "use postgresql://USER@HOST:PORT/DATABASE or https://HOST"),
    "mlflow_name": (r"\w[\w-]{0,99}(?<!-ratings)", "use letters, digits, - and _, and do not end with -ratings"),
}


class ServicesSettings(Section):
    """[Shared services](services.md). A variable such as `SHORTLIST_LAKE` overrides the setting of that name."""

    lake: str | None = None
    """Keep the tables on S3-compatible storage, at `s3://BUCKET/FOLDER`."""
    s3_endpoint: str | None = None
    """The storage's URL, such as `https://s3.eu-west-2.amazonaws.com`. A lake on S3 needs it, and files do not."""
    s3_region: str | None = None
    """The bucket's region. If unset: `us-east-1` with an `s3_endpoint`, and else what AWS's configuration says."""
    dagster_store: str | None = None
    """Keep Dagster's runs in PostgreSQL, at `postgresql://USER@HOST:PORT/DATABASE`."""
    mlflow_store: str | None = None
    """Keep MLflow's runs in PostgreSQL, or on the tracking server at an `http(s)://` URL."""
    mlflow_name: str = "shortlist"
    """The experiment and the registered model. Homes that share a store need a name each."""

    @field_validator("*")
    @classmethod
    def _is_well_formed(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value is None:
            return None
        value, (form, advice) = value.strip().rstrip("/"), _FORMS[str(info.field_name)]
        if not re.fullmatch(form, value, re.ASCII):
            raise ValueError(advice)
        try:
            # A client would split such a URL in the wrong place, and quote a part of the password as the host.
            if "@" in (url := urlsplit(value)).path + url.fragment or url.netloc.count("@") > 1 or url.port == 0:
                raise ValueError
        except ValueError:
            raise ValueError("check its port, and write any @ / ? # [ ] in a password as %40 and so on") from None
        return value

    def _require_no_credentials(self, where: str) -> None:
        for name, value in self:
            if value and "://" in value and redact(value, known=()) != value:
                raise InputError(f"{where}: services.{name} holds a password. Give that URL in {variable(name)}.")

    @classmethod
    def in_force(cls, written: Mapping[str, Any], where: str) -> Self:
        """What a file says, under what the environment says."""
        cls.parse(written, f"{where}, [services]")._require_no_credentials(where)
        given = {name: value for name in cls.model_fields if (value := os.environ.get(variable(name)))}
        for name, value in given.items():
            cls.parse({name: value}, variable(name))
        services = cls(**{**written, **given})
        if services.lake and not services.s3_endpoint:
            raise InputError(f"A lake on S3 needs services.s3_endpoint, or {variable('s3_endpoint')}.")
        stores = (services.dagster_store, services.mlflow_store)
        if all(stores) and len({urlsplit(public_url(str(url)))[1:3] for url in stores}) == 1:
            raise InputError("Dagster and MLflow have tables of the same names. Give each a database of its own.")
        return services


def public_url(url: str) -> str:
    """Where a service is, without the user, the password or any option."""
    parts = urlsplit(url)
    return f"{parts.scheme.partition('+')[0]}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def variable(setting: str) -> str:
    return f"SHORTLIST_{setting.upper()}"
