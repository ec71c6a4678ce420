"""Which columns hold the user and the item, where the settings do not say."""

import numpy as np
import pyarrow.compute as pc

from shortlist.errors import WrongColumns
from shortlist.readers.roles.finder import ColumnFinder, setting_name
from shortlist.readers.roles.names import EMAILS, PRODUCT_NAMES, SELLERS, SKUS, among, is_usual, plain, ranked
from shortlist.readers.roles.sample import Sample, per_group, varying_share

_FEW_ROWS, _ENOUGH_ROWS = 3, 10
_BLANK_SKU_SHARE = 0.1


def find_user(finder: ColumnFinder, sample: Sample, *, missing_ids_are_set: bool) -> None:
    finder.take_usual("user", None)
    finder.require("user")
    (chosen,) = finder.roles["user"]
    rivals = [column for group in ranked("user", finder.free()) for column in group if sample.filled(column)]
    if rivals and not sample.filled(chosen) and not sample.varies(chosen):
        raise finder.doubt("user", [chosen, rivals[0]], f"'{chosen}' is blank")
    # WooCommerce gives every guest the customer id 0.
    for email in [] if missing_ids_are_set else among(EMAILS, rivals):
        of_zero = sample.text(email).filter(pc.equal(sample.text(chosen), "0"))
        if pc.count_distinct(of_zero).as_py() > 1:
            setting = setting_name(finder.section, "missing_ids")
            reason = f"guests seem to share the id 0 in '{chosen}' (to keep that column, set {setting} to [\"0\"])"
            raise finder.doubt("user", [chosen, email], reason)


def find_item(finder: ColumnFinder, sample: Sample) -> None:
    named = [column for group in ranked("item", finder.free()) for column in group]

    def fits(column: str) -> bool:
        rivals = [other for other in named if other != column and sample.varies(other)]
        if not rivals:
            return bool(sample.filled(column)) or not any(map(sample.filled, named))
        if _numbers_the_lines(sample, column, rivals):
            return False
        return sample.varies(column) or _keeps_single_value(finder, sample, column, rivals)

    finder.take_usual("item", None, fits=fits)
    finder.require("item")
    (chosen,) = finder.roles["item"]
    if plain(chosen) in SKUS:
        _require_filled(finder, sample, chosen, [other for other in named if plain(other) not in SELLERS])
    has_enough_rows = sample.filled(chosen) >= (_FEW_ROWS if plain(chosen) in SELLERS else _ENOUGH_ROWS)
    is_constant = has_enough_rows and not sample.varies(chosen)
    if is_constant and any(not is_usual(other) and sample.distinct(other) > 1 for other in finder.free()):
        raise finder.question("item", f"'{chosen}' is the same on every row, so it may not be the item")
    if sample.share(chosen, "^\\d+ ?\u00d7 ") > 0.9:
        raise WrongColumns(
            f"{finder.name}: '{chosen}' lists all of an order's products in one cell. Export a row for each product."
        )


def _keeps_single_value(finder: ColumnFinder, sample: Sample, column: str, rivals: list[str]) -> bool:
    """A column with one value, or none, gives way to a product column that has several."""
    rows = sample.filled(column)
    # A review's headline varies, and is no more the item for that.
    rivals = [other for other in rivals if plain(other) != "title" or plain(column) in SELLERS]
    if not rivals:
        return True
    has_product = any(plain(other) not in SELLERS for other in rivals)
    if has_product and (not rows or rows >= _ENOUGH_ROWS or plain(column) in SELLERS):
        return False
    raise finder.doubt("item", [column, rivals[0]], f"'{column}' is {'the same on every row' if rows else 'blank'}")


def _numbers_the_lines(sample: Sample, column: str, rivals: list[str]) -> bool:
    """Whether a column such as `Item #` or `item_id` tells lines apart, and not products."""
    if skus := among(SKUS, rivals):
        rows = sample.filled(column)
        if sample.distinct(column) == rows >= _ENOUGH_ROWS and sample.distinct(skus[0]) < sample.filled(skus[0]) / 1.5:
            return True
    if sample.share(column, r"^\d{1,3}$") < 1:
        return False
    numbers = sample.numbers(column)
    counts_from_one = ((numbers == 1) | (np.diff(numbers, prepend=0) == 1)).all()
    ids = sample.text(column)
    products = among(SKUS | PRODUCT_NAMES | {"productid"}, rivals)
    has_many_products = any(varying_share(ids, sample.text(other)) >= 0.5 for other in products)
    return bool(counts_from_one and products) and (has_many_products or column.endswith("#"))


def _require_filled(finder: ColumnFinder, sample: Sample, sku: str, others: list[str]) -> None:
    """Shops need not give a product a SKU, and its sales would then be bad rows."""
    blank = sample.text(sku).is_null()
    for other in others:
        lost = pc.count(sample.text(other).filter(blank)).as_py()
        if lost > max(1, _BLANK_SKU_SHARE * len(blank)) and not _numbers_the_lines(sample, other, others):
            raise finder.doubt("item", [sku, other], f"'{sku}' is blank on {lost / len(blank):.0%} of the rows")


def is_event_id(sample: Sample, column: str, roles: dict[str, list[str]]) -> bool:
    """Whether a column identifies single events, and not orders. A few repeats may be corrections."""
    _, _, pairs = per_group(sample.text(column), sample.text(*roles["user"], *roles["item"]))
    return bool((pairs > 1).sum() <= 0.05 * len(pairs))
