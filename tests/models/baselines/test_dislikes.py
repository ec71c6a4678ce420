import numpy as np
import pytest

from shortlist.models import ModelSpec, Recommender


def fit(spec, data):
    return Recommender.fit(ModelSpec.parse(spec).build(), data)


def list_for(user, recommender):
    return recommender.recommend([user], 10)["item_id"].to_pylist()


@pytest.mark.parametrize(("down", "up"), [(-1, 1), (0, 1), (1, 2), (1, 5), (0.5, 4.5), (10, 90)])
@pytest.mark.parametrize("spec", ["popular", "trending", "rp3beta"])
def test_the_item_that_everyone_disliked_is_last(dataset_of, spec, down, up):
    rows = [(f"diner {n}", "gruel", down, 100 + n) for n in range(9)]
    rows += [(f"diner {n}", "soup" if n < 5 else "stew", up, n) for n in range(8)] + [("loner", "pie", up, 0)]
    recommender = fit(spec, dataset_of(rows, "rating", "timestamp"))
    assert list_for("newcomer", recommender) == ["soup", "stew", "pie", "gruel"]
    assert list_for("loner", recommender)[-1] == "gruel"
    assert recommender.similar_items(5, ["pie"])["similar_item_id"].to_pylist()[-1] == "gruel"


@pytest.mark.parametrize(
    "ratings",
    [
        {"hit": [-1, -1, -1], "niche": [-1]},
        {"hit": [4, 4, 4], "niche": [5]},
        {"hit": [1, 2, 4, 4, 5], "niche": [5, 5]},
        {"hit": [1, None, None], "niche": [5]},
        {"hit": [1, 2, 1, 3, 2], "niche": [400]},
        {"hit": [0, 0, 0, 1, 1], "niche": [0, 0, 0, 0]},
    ],
    ids=["one value", "all good", "mostly liked", "mostly unrated", "play counts", "rare clicks"],
)
def test_otherwise_the_item_with_most_customers_is_first(dataset_of, ratings):
    rows = [(f"{item} {n}", item, value) for item, values in ratings.items() for n, value in enumerate(values)]
    first = fit("popular", dataset_of(rows, "rating")).recommend(["newcomer"]).to_pylist()[0]
    assert (first["item_id"], first["score"]) == ("hit", np.float32(len(ratings["hit"]) / len(rows)))
