import pytest

import shortlist
from shortlist.errors import InputError


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"pins": [{"item": 1, "rank": 0}]}, "'rules.pins.rank' cannot be 0"),
        ({"pins": [{"item": 1, "rank": 21}]}, "rules.pins has rank 21, and lists end at 20"),
        ({"pins": [{"item": 1, "until": "2024-01-01"}]}, "unknown setting 'rules.pins.until'.*last_day"),
        ({"pins": [{"rank": 1}]}, "'rules.pins.item' is missing"),
        ({"pins": {"item": 1}}, "'rules.pins' .* double brackets"),
        ({"pins": [{"item": 1}], "non_products": [1]}, "rules.pins has '1', which is in rules.non_products"),
        ({"pins": [{"item": 1, "first_day": 20}]}, "'rules.pins.first_day' .* 2024-12-24"),
        ({"pins": [{"item": 1, "first_day": "2024-02-02", "last_day": "2024-02-01"}]}, "'rules.pins' .* before"),
        ({"boosts": [{"factor": 2}]}, "'rules.boosts' .* items or categories"),
        ({"boosts": [{"items": [1], "factor": 0}]}, "'rules.boosts.factor' cannot be 0"),
        ({"new_item_ranks": 2}, r"'rules.new_item_ranks' .* \[3, 8\]"),
        ({"new_item_ranks": [3, 30]}, "rules.new_item_ranks has rank 30"),
        ({"max_alike": 0}, "'rules.max_alike' cannot be 0"),
        ({"rotation": {"after_days": 0}}, "'rules.rotation.after_days' cannot be 0"),
        ({"today": "tomorrow"}, "'rules.today' cannot be"),
        ({"on_sale_from": "lanch"}, "rules.on_sale_from: .* Did you mean 'launch'"),
    ],
)
def test_a_bad_rule_is_refused_by_its_name_before_anything_is_loaded(tmp_path, rules, message):
    (sales := tmp_path / "sales.csv").write_text("user_id,item_id\nann,1\n")
    (items := tmp_path / "items.csv").write_text("item_id,launch\n1,2024-01-01\n")
    with pytest.raises(InputError, match=message):
        shortlist.run(sales, items=items, home=tmp_path / "home", rules=rules)
    assert not (tmp_path / "home" / "lake" / "ledger").exists()
