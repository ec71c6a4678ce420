"""The MLflow pyfunc of a saved recommender. It needs no Spark."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from shortlist.models import storage
from shortlist.models.events import encode
from shortlist.models.recommender import Recommender
from shortlist.models.rules.scope import Scope

_UNKNOWN = "This id is unknown to the model, which takes pseudonyms, so this is one of the most popular items"


class PyfuncModel:
    def __init__(self, recommender: Recommender, scope: Scope) -> None:
        self.recommender, self.scope = recommender, scope

    def predict(self, frame: pd.DataFrame, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Lists for the pseudonyms in `user_id` or, given `item_id` too, for the histories in the frame.

        The model holds no customer's store or country. A list that keeps to one takes it from the column `within`.
        """
        n = int((params or {}).get("n", 20))
        table = pa.Table.from_pandas(frame, preserve_index=False)
        ids = table["user_id"].cast(pa.string()).combine_chunks()
        users, places = ids.unique(), pa.nulls(len(ids), pa.string())
        if "within" in frame:
            places = table["within"].cast(pa.string()).combine_chunks()
        places = places.take(encode(users, ids))
        recommender = self.recommender.for_histories(table) if "item_id" in frame else self.recommender
        rows = self.scope.lists(recommender, users, places, n).to_pandas()
        rows["known_user"] = rows["user_id"].isin(
            users.filter(encode(users, recommender.data.user_ids) >= 0).to_pylist()
        )
        rows.loc[~rows["known_user"], "reason"] = _UNKNOWN
        return rows


def _load_pyfunc(data_path: str) -> PyfuncModel:
    return PyfuncModel(
        Recommender.load(folder := Path(data_path)), Scope(**storage.load_optional(folder, "scope") or {})
    )
