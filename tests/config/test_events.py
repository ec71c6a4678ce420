import pytest

from shortlist.config.events import USUAL_TYPES, EventSettings, type_name
from shortlist.config.settings import Settings
from shortlist.errors import InputError


def test_spellings_come_to_one_name():
    assert {type_name(text) for text in ("AddToCart", "add_to_cart", "Added to Cart", "carts")} == {"cart"}
    assert {type_name(text) for text in ("QuoteRequest", " quote request")} == {"quote_request"}
    assert all(
        type_name(text) == name for name, usual in USUAL_TYPES.items() for text in [name, *usual.spellings.split()]
    )


def test_named_types_move_and_the_others_keep_their_roles():
    settings = EventSettings(target=["add_to_cart", 4], ignore="pv")
    assert settings.roles(["view", "cart", "4", "purchase", "removal"]) == {
        "4": "target",
        "cart": "target",
        "purchase": "target",
        "removal": "negative",
        "view": "ignore",
    }
    with pytest.raises(InputError, match=r"Put 'hover' under \[events\]"):
        settings.roles(["hover"])
    with pytest.raises(InputError, match="'cart', in one spelling or another, is under both target and signals"):
        Settings.parse({"events": {"target": ["cart"], "signals": ["addtocart"]}}, "shortlist.toml")


def test_without_a_target_the_usual_signals_are_predicted():
    assert EventSettings().roles(["click", "dislike"]) == {"click": "target", "dislike": "negative"}
    assert EventSettings().roles(["click", ""]) == {"": "target", "click": "signals"}
    with pytest.raises(InputError, match="nothing to predict"):
        EventSettings(signals=["click"]).roles(["click"])
