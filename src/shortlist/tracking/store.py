"""Opens a home's MLflow store: its own SQLite file, a PostgreSQL database or a tracking server."""

import logging
from functools import partial

from shortlist.config.list_names import DEFAULT_LIST
from shortlist.config.redaction import redact
from shortlist.config.services import public_url
from shortlist.errors import InputError, Unreachable
from shortlist.storage.home import Home
from shortlist.storage.ownership import IN_THE_HOME, Claim
from shortlist.storage.postgres import reachable_url
from shortlist.tracking.relocation import relocate_artifacts

CHAMPION = "{}"
"""The registered model whose lists are published. The braces stand for `services.mlflow_name`."""
RATING_CHAMPION = "{}-ratings"
_OWNER = "shortlist.owner"


def champion_model(list_name: str) -> str:
    """As `CHAMPION`, for any list. No `services.mlflow_name` has a dot, so no other home has the name."""
    return CHAMPION if list_name == DEFAULT_LIST else f"{CHAMPION}.{list_name}"


def tracking_server(home: Home) -> str | None:
    """The address of the home's tracking server, without credentials, if it has one."""
    store = home.services().mlflow_store
    return public_url(store) if store and store.startswith("http") else None


def store_uri(home: Home) -> str:
    """The store's URI, which may hold a password. Raises at once if a shared store cannot be reached."""
    store = home.services().mlflow_store
    if not store:
        return f"sqlite:///{home.mlflow / 'mlflow.db'}"
    return _reachable_server(store) if tracking_server(home) else reachable_url(store, "mlflow_store")


class Store:
    """An open MLflow store. Its client is its own, so a notebook's MLflow settings and active run are left alone."""

    def __init__(self, home: Home) -> None:
        import mlflow

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        services = home.services()
        self.home, self.name, self.uri = home, services.mlflow_name, store_uri(home)
        self.server = tracking_server(home)
        self._is_shared = bool(services.mlflow_store)
        self._place = f"'{self.name}' in {public_url(services.mlflow_store) if services.mlflow_store else IN_THE_HOME}"
        if not self._is_shared:
            (database := home.mlflow / "mlflow.db").touch()
            # MLflow keeps one connection per URI for good. With the file's number in it, a home that was
            # deleted and made again in this process gets a new one.
            self.uri += f"?timeout=60.{database.stat().st_ino}"
        with home.lock("mlflow"):
            self.client = mlflow.MlflowClient(self.uri, self.uri)
            self.experiment = self._claim_experiment()

    def registered_models(self) -> list[str]:
        alike = [model.name for model in self.client.search_registered_models(f"name LIKE '{self.name}%'", 1000)]
        own = [model.format(self.name) for model in (CHAMPION, RATING_CHAMPION)]
        return [name for name in alike if name in own or name.startswith(champion_model("").format(self.name))]

    def _claim_experiment(self) -> str:
        """The id of the home's experiment, which is created, restored or relocated as needed."""
        claim, artifacts = Claim(self.home.mlflow / "store.json"), (self.home.mlflow / "artifacts").as_uri()
        found = self.client.get_experiment_by_name(self.name)
        mark = found.tags.get(_OWNER) if found else None
        self._require_ours(claim, mark, is_taken=bool(found or self.registered_models()))
        if found is None:
            location = None if self.server else artifacts
            return claim.renew(
                self._place, None, lambda new: self.client.create_experiment(self.name, location, {_OWNER: new})
            )
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        if not self.server and found.artifact_location != artifacts:
            if not found.artifact_location.startswith("file:"):
                raise InputError("A tracking server keeps this home's models. Give its URL in services.mlflow_store.")
            relocate_artifacts(self.uri, found.experiment_id, found.artifact_location, artifacts)
        claim.renew(self._place, mark, partial(self.client.set_experiment_tag, found.experiment_id, _OWNER))
        return found.experiment_id

    def _require_ours(self, claim: Claim, mark: str | None, is_taken: bool) -> None:
        was, marks = claim.read()
        if mark in marks:
            return
        if was not in (None, self._place):
            raise InputError(
                f"This home's models are under {was}, but its settings and environment now name {self._place}. "
                f"Correct services.mlflow_store or mlflow_name. To start afresh there, delete {self.home.mlflow}."
            )
        if self._is_shared and (mark or (is_taken and not was)):
            raise InputError(
                f"MLflow's {self._place} belongs to another home, or to another copy of this one. "
                "Give each home its own services.mlflow_name."
            )


def _reachable_server(url: str) -> str:
    """The URL, if a tracking server answers there. MLflow's client would retry a wrong address for minutes."""
    from mlflow.exceptions import MlflowException
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    search, where = "/api/2.0/mlflow/experiments/search", f"services.mlflow_store ({public_url(url)})"
    try:
        answer = http_request(
            get_default_host_creds(url), search, "POST", max_retries=0, timeout=15, json={"max_results": 1}
        )
    except MlflowException as error:
        raise Unreachable(f"No tracking server answers at {where}: {redact(error.message)}") from None
    if answer.status_code in (401, 403):
        raise InputError(
            f"The server at {where} refused the request ({answer.status_code}). Check MLFLOW_TRACKING_TOKEN, or "
            "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, and the server's --allowed-hosts."
        )
    if not (answer.ok and "json" in answer.headers.get("Content-Type", "")):
        raise InputError(f"{where} does not answer as an MLflow tracking server does ({answer.status_code}).")
    return url
