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
_LINES = "line lineitem orderline orderitem item product"

type Names = dict[str, list[set[str]]]

EMAILS = _each(_PEOPLE + " billing contact", "email emailaddress") | _each("email emailaddress")
SESSIONS = _each("session visit cookie anonymous", "id key") | {"session"}
SKUS = _each("sku skuid skucode") | _each(_LINES + " variant productvariant", "sku")
PRODUCT_NAMES = _each(_THINGS + " lineitem", "name title")
SELLERS = _each(_SELLERS) | _each(_SELLERS, _ID + " name")
LINE_PRICES = _each(_LINES, "price unitprice") | {"itemcost"}
_ITEM_WORDS = _each(_THINGS) | {"lineitem"}
LINE_AMOUNTS = _each("line lineitem orderline orderitem item", "total amount amt value")

# For each role, groups of names from the most telling down. Two columns from one group are a doubt, never a guess.
USUAL: Names = {
    "user": [
        _each(_PEOPLE, _ID) | _each("uid householdkey customeruserid"),
        _each(_PEOPLE),
        _each("card account person", _ID) | _each("card account person"),
        {"username"},
        EMAILS,
        {"customername"},
        SESSIONS,
    ],
    "item": [
        # Beside one of these, `item_id` is the id of the order's line.
        _each("line lineitem orderitem item", "productid"),
        _each(_THINGS, _ID) | _each("iid stockcode"),
        SKUS,
        _ITEM_WORDS | _each("asin isbn upc ean"),
        _each(_SELLERS, _ID),
        {"lineitemname", "lineitemtitle"},
        _each(_SELLERS) | _each(_SELLERS, "name") | _each(_THINGS, "name title") | {"title"},
    ],
    "rating": [
        _each("rating ratings ratingvalue") | _each("user book movie item product star review", "rating"),
        _each("stars score overall reviewscore"),
    ],
    "amount": [
        LINE_AMOUNTS,
        _each("amount amt salesvalue") | _each(_SALES, "amount amt value"),
        _each("total totalamount totalprice spend spent revenue sales paid amountpaid"),
        _each("netsales netrevenue productnetrevenue"),
        _each("grosssales itemsubtotal linesubtotal"),
    ],
    "quantity": [
        _each("quantity qty units") | _each(_LINES, "quantity qty") | _each("quantity qty units", "ordered sold"),
        _each("count plays playcount"),
    ],
    "price": [_each("unitprice priceeach priceperunit") | LINE_PRICES - {"itemcost"}, {"price"}, {"itemcost"}],
    "time": [
        _each("timestamp datetime ts unixtime unixreviewtime epoch") | _each(_EVENTS, "timestamp datetime ts"),
        _each("date tdat") | _each(_EVENTS, "date dt") | _each("rated purchased ordered occurred", "at on"),
        {"time"} | _each(_EVENTS, "time"),
        _each("createdat created when datecreated"),
    ],
    "event_id": [{"eventid"}],
    "title": [
        {"title"} | PRODUCT_NAMES,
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
PLAIN_EVENT_TYPES = _each("event interaction behavior behaviour", "type") | {"eventname"}
EVENTS = USUAL | {
    # Beside a SKU or an id, a bare `Item` of words is its title.
    "title": [*USUAL["title"], _ITEM_WORDS],
    "event_type": [
        PLAIN_EVENT_TYPES,
        _each("event interaction behavior behaviour action activity actiontype activitytype eventaction"),
        _each("type transactiontype"),
    ],
    "order": [
        _each(stems, endings) for stems in ("order", "invoice receipt basket", "transaction") for endings in ("id", _ID)
    ],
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


def ranked(role: str, columns: Sequence[str], usual: Names = USUAL) -> list[list[str]]:
    """The columns that have one of a role's usual names, in groups from the most telling down."""
    names = [(column, plain(column)) for column in columns]
    groups = [found for group in usual[role] if (found := [column for column, name in names if name in group])]
    loose = [column for column, name in names if role in _LOOSE and _LOOSE[role].fullmatch(name)]
    return groups or ([loose] if loose else [])


def candidates(role: str, columns: Sequence[str], usual: Names = USUAL) -> list[str]:
    """The columns that have the most telling of a role's usual names."""
    return next(iter(ranked(role, columns, usual)), [])


def among(names: set[str], columns: Sequence[str]) -> list[str]:
    """The columns that have one of these plain names."""
    return [column for column in columns if plain(column) in names]


def order_column(columns: Sequence[str]) -> str | None:
    """The column whose name says that it holds each line's order. Shopify calls it `Name`."""
    is_shopify = any(plain(column).startswith("lineitem") for column in columns)
    found = candidates("order", columns, EVENTS) or (among({"name"}, columns) if is_shopify else [])
    return found[0] if found else None
