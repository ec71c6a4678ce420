import numpy as np

from shortlist.models.ranker.blend import Blend


def test_scores_follow_the_formula_for_features_of_any_size():
    random = np.random.default_rng(0)
    features = (random.normal(size=(2500, 3)) * 10.0 ** random.integers(-30, 31, (2500, 3))).astype(np.float32)
    features[:4, 0] = np.nan, np.inf, -np.inf, 0
    scale, mean, spread = np.float32([[2, 1, 0.5], [0.1, -1, 0], [1, 2, 3]])
    weights = random.normal(size=6).astype(np.float32)
    terms = ((np.arcsinh(np.nan_to_num(features).astype(float) * scale) - mean) / spread).clip(-5, 5)
    expected = np.hstack([terms, np.abs(terms)]) @ weights
    np.testing.assert_allclose(Blend(scale, mean, spread, weights).score(features), expected, atol=1e-5)
