from shortlist.pipeline.measure.variety import VarietyEffect, variety_effect
from tests.models.rules.test_merchandising import IDS, ruled, shop


def test_the_effect_is_that_on_the_first_ten_places():
    data = shop(dict.fromkeys(IDS[:7], "JUMBO BAG"))
    assert variety_effect(ruled(data, max_alike=4), 20) == VarietyEffect(2, 4, 0.5, 0, 0.3)
    assert variety_effect(ruled(data, max_alike=10), 20) is variety_effect(ruled(shop()), 20) is None
