"""The home's MLflow store: runs for models and trials, and the registry of champions."""

from shortlist.tracking.store import CHAMPION, RATING_CHAMPION, champion_model, store_uri, tracking_server
from shortlist.tracking.tracker import ALIAS, MLFLOW_PORT, Run, Tracker, saved_model

__all__ = [
    "ALIAS",
    "CHAMPION",
    "MLFLOW_PORT",
    "RATING_CHAMPION",
    "Run",
    "Tracker",
    "champion_model",
    "saved_model",
    "store_uri",
    "tracking_server",
]
