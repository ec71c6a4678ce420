"""The usual names of columns."""

import re
import unicodedata
from collections.abc import Sequence


def plain(name: str) -> str:
    """A name without case, accents, spacing or a bracketed unit: `Customer ID` and `customer_id` are one."""
    name = re.sub(r"(?<=\w)\s*(\([^()]*\)|:(token|float|token_seq))\s*$", "", name[:200])
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


def _each(stems: str, endings: str = "") -> set[str]:
    return {stem + ending for stem in stems.split() for ending in endings.split() or [""]}


_ID = "id no num nr number code key ref"
_PEOPLE = "user customer cust client member household shopper reader reviewer visitor buyer cardholder subscriber"
_THINGS = "item product prod movie film book article song track game anime recipe video course"
_SELLERS = "merchant business vendor supplier retailer restaurant artist"
_SALES = "transaction trans txn tx invoice order purchase payment sale sales"
_EVENTS = _SALES + " event rating review"

# For each role, groups of names from the most telling down. Two columns from one group are a doubt, never a guess.
USUAL: dict[str, list[set[str]]] = {
    "user": [
        _each(_PEOPLE, _ID) | _each("uid householdkey"),
        _each(_PEOPLE),
        _each("card account person", _ID) | _each("card account person"),
        _each("username customername"),
    ],
    "item": [
        _each(_THINGS, _ID) | _each("iid stockcode"),
        _each(_THINGS) | _each("sku skuid asin isbn upc ean"),
        _each(_SELLERS, _ID),
        _each(_SELLERS) | _each(_SELLERS, "name") | _each(_THINGS, "name title") | {"title"},
    ],
    "rating": [
        _each("rating ratings ratingvalue") | _each("user book movie item product star review", "rating"),
        _each("stars score overall reviewscore"),
    ],
    "amount": [
        _each("amount amt salesvalue linetotal") | _each(_SALES + " line", "amount amt value"),
        _each("total totalamount totalprice spend spent revenue sales paid amountpaid"),
    ],
    "quantity": [_each("quantity qty units"), _each("count plays playcount")],
    "price": [_each("unitprice priceeach priceperunit itemprice"), {"price"}],
    "time": [
        _each("timestamp datetime ts unixtime unixreviewtime epoch") | _each(_EVENTS, "timestamp datetime ts"),
        _each("date tdat") | _each(_EVENTS, "date dt") | _each("rated purchased ordered occurred", "at on"),
        {"time"} | _each(_EVENTS, "time"),
        _each("createdat created when"),
    ],
    "event_id": [{"eventid"}],
    "title": [
        {"title"} | _each(_THINGS, "title name"),
        _each(_SELLERS, "name"),
        {"description"} | _each("item product", "description desc"),
    ],
    "category": [
        {"category"} | _each("item product merchant", "category"),
        _each("categoryname mcc"),
        {"department"},
    ],
    "postcode": [_each("merchant store shop item business", "postcode zip zipcode postalcode")],
    "tags": [_each("genres genre"), _each("tags keywords categories")],
    "tag": [_each("tag tagname genre keyword label"), {"tagid"}],
    "weight": [_each("count weight relevance")],
}
# In a catalogue, a bare name or postcode can only be the item's. On an event it may be the customer's.
CATALOGUE = USUAL | {
    "title": [*USUAL["title"][:2], {"name"}, *USUAL["title"][2:]],
    "postcode": [*USUAL["postcode"], _each("postcode zip zipcode postalcode")],
}
# Longer names that plainly end in a role's word, such as ORIGINAL GROSS AMT or amount_gbp.
_LOOSE = {
    "amount": re.compile(r"(?!.*(tax|vat|disc|fee|tip|ship|refund|coupon))(.*(amount|amt)|amount[a-z]{3})"),
    "time": re.compile(r".*timestamp|(timestamp|datetime|date|time)(ms|s|utc)"),
}
_ALL = {name for groups in CATALOGUE.values() for group in groups for name in group} | {"id"}


def is_usual(name: str) -> bool:
    return plain(name) in _ALL


def candidates(role: str, columns: Sequence[str], usual: dict[str, list[set[str]]] = USUAL) -> list[str]:
    """The columns that have the most telling of a role's usual names."""
    names = [(column, plain(column)) for column in columns]
    for group in usual[role]:
        if found := [column for column, name in names if name in group]:
            return found
    return [column for column, name in names if role in _LOOSE and _LOOSE[role].fullmatch(name)]
