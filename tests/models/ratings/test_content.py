from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from shortlist.errors import InputError
from shortlist.models.ratings.tf_idf import term_counts, tf_idf

GAP = np.nan
TAGS = pa.map_(pa.string(), pa.float64())
CATALOGUE = pa.table(
    {
        "title": ["Été rouge", "été, ÉTÉ bleu!", None, "", "Rouge"],
        "category": ["novel", "Novel ", "atlas", None, "atlas"],
        "tags": pa.array([{"love": 9, "sea": 1}, {"love": 2, "bad": -1}, {"sea": 4, "bad": 0}, None, {}], TAGS),
    }
)
# été, rouge, bleu, novel, atlas, love, sea
COUNTS = np.array(
    [[1, 1, 0, 1, 0, 9, 1], [2, 0, 1, 1, 0, 2, 0], [0, 0, 0, 0, 1, 0, 4], [0] * 7, [0, 1, 0, 0, 1, 0, 0]], float
)
RATINGS = np.array([[5, GAP, 1, GAP, GAP], [GAP, 2, 4, 3, GAP], [4, GAP, GAP, GAP, GAP]])


def plain_cosines():
    weights = np.log1p(COUNTS) * np.log((1 + 4) / (COUNTS > 0).sum(axis=0))
    unit = weights / np.linalg.norm(weights, axis=1, keepdims=True).clip(min=1e-9)
    return unit @ unit.T


@pytest.mark.parametrize(
    "catalogue", [CATALOGUE, pa.concat_tables([CATALOGUE, CATALOGUE]).slice(3, 5).take([2, 3, 4, 0, 1])]
)
def test_cosines_of_tf_idf(catalogue):
    vectors, others = tf_idf(term_counts(catalogue)), ~np.eye(5, dtype=bool)
    assert np.allclose((vectors @ vectors.T).toarray()[others], plain_cosines()[others])


def test_a_rating_is_the_biases_plus_residuals_weighted_by_cosine(fit, dataset_of, predict_all):
    data, unrated = dataset_of(RATINGS, CATALOGUE), np.isnan(RATINGS)
    levels = predict_all(fit("biases", data))
    expected = levels + np.nan_to_num(RATINGS - levels) @ plain_cosines() / (~unrated @ plain_cosines() + 0.5)
    assert np.allclose(predict_all(fit("content", data))[unrated], expected[unrated], atol=1e-5)


def test_it_ranks_without_ratings_and_offers_items_that_nobody_chose(fit, dataset_of):
    fitted = fit("content", replace(dataset_of(RATINGS, CATALOGUE), rating=None))
    listed = fitted.recommend(["2"], 4)
    assert listed["item_id"].to_pylist() == [str(item) for item in np.argsort(-plain_cosines()[0])[1:]]
    assert listed["source"].to_pylist() == ["content"] * 3 + ["popular"]
    assert not fitted.model.predicts_ratings


def test_liked_items_steer_the_list_more_than_disliked_ones(fit, dataset_of):
    catalogue = pa.table({"category": ["a", "b", "a", "b"]})
    fitted = fit("content", dataset_of([[5, 1, GAP, GAP], [1, 5, GAP, GAP]], catalogue))
    assert fitted.recommend(n=1)["item_id"].to_pylist() == ["2", "3"]


@pytest.mark.parametrize("catalogue", [None, pa.table({"title": list("abcde"), "tags": pa.nulls(5, TAGS)})])
def test_it_asks_for_descriptions(fit, dataset_of, catalogue):
    with pytest.raises(InputError, match="needs an item file"):
        fit("content", dataset_of(RATINGS, catalogue))


def test_with_its_only_terms_turned_off_it_leaves_lists_to_popularity(fit, dataset_of, predict_all):
    data = dataset_of(RATINGS, CATALOGUE.select(["title"]))
    fitted = fit("content:titles=false", data)
    assert set(fitted.recommend(n=2)["source"].to_pylist()) == {"popular"}
    assert np.allclose(predict_all(fitted), predict_all(fit("biases", data)))


def test_similar_items_go_by_description_even_for_an_item_that_nobody_chose(fit, dataset_of):
    similar = fit("content", dataset_of(RATINGS, CATALOGUE)).similar_items(2).to_pandas()
    expected = np.argsort(-plain_cosines()[4])[1:3]
    assert similar[similar.item_id == "4"].similar_item_id.tolist() == [str(item) for item in expected]


def test_the_reason_is_the_liked_item_that_is_described_most_alike(fit, dataset_of):
    fitted = fit("content", dataset_of(RATINGS, CATALOGUE))
    terms = fitted.model.liking.toarray()[:, None] * plain_cosines()
    causes = fitted.model.explain(fitted.data, np.arange(3), np.tile(np.arange(5), (3, 1)))
    assert (causes == np.where(terms.max(axis=2) > 0, terms.argmax(axis=2), -1)).all()
