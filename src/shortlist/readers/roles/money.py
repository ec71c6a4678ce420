"""Which columns give an event's amount: an amount, or a quantity and a price."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import SourceSettings
from shortlist.readers.roles.finder import ColumnFinder
from shortlist.readers.roles.names import LINE_AMOUNTS, LINE_PRICES, candidates, plain
from shortlist.readers.roles.sample import Sample, per_group, varying_share
from shortlist.readers.table import to_mask

MONEY = ("amount", "quantity", "price")

_OF_AN_ORDER = re.compile(r"(order|invoice|cart|basket|grand)(?!line|item).*")
_TOTAL = re.compile(r".*total.*|(amount)?paid")
_MAY_COUNT_UNITS = {"amount", "amt", "sales", "orderamount", "itemamount", "purchaseamount", "salesamount"}
_MOST = 0.9
_FEW_ORDERS = 3


def find_money(finder: ColumnFinder, settings: SourceSettings, sample: Sample, trusted: set[str]) -> None:
    """Find the amount, or the quantity and price. An amount that is neither named nor `trusted` must look like one."""
    roles = finder.roles
    given = {role: getattr(settings, role) for role in MONEY}
    if given["amount"] is False and not (given["quantity"] or given["price"]):
        return
    absent = [role for role in MONEY if given[role] and role not in roles]
    for role in absent:
        if not finder.may_stand_in(role, given[role]):
            raise finder.absent(role, given[role])
    product_is_named = not given["amount"] and not absent and ("quantity" in roles or "price" in roles)
    quantity, price = (
        None if given[role] is False else next(iter(roles.get(role) or candidates(role, finder.free())), None)
        for role in ("quantity", "price")
    )
    amounts = _AmountCheck(finder, sample, trusted, quantity, price)
    for role in MONEY:
        is_needed = not product_is_named if role == "amount" else "amount" not in roles
        has_stand_in = any(plain(name) not in finder.remembered for name in candidates(role, finder.free()))
        if (is_needed or role == "quantity") and (has_stand_in or not given[role]):
            fits = amounts.fits if role == "amount" else None
            finder.take_usual(role, given[role], may_doubt=is_needed, fits=fits)
    if "amount" in roles:
        roles.pop("price", None)
        return
    if amounts.units and given["quantity"] is None:
        roles.setdefault("quantity", [amounts.units])
    if not ("quantity" in roles and "price" in roles):
        for role in absent:
            if role not in roles:
                raise finder.absent(role, given[role])
    elif not given["price"] and given["amount"] is None and _grows_with_quantity(sample, roles):
        roles["amount"] = roles.pop("price")


def _grows_with_quantity(sample: Sample, roles: dict[str, list[str]]) -> bool:
    """Whether the price is the whole line's: two of an item cost about twice what one does."""
    items = sample.text(*roles["item"]).to_numpy(zero_copy_only=False)
    quantity, price = (np.abs(sample.numbers(roles[role][0])) for role in ("quantity", "price"))
    single, several = (quantity == 1) & (price > 0), (quantity >= 2) & (price > 0)
    of_one = dict(zip(items[single], price[single], strict=True))
    ratio = price[several] / quantity[several] / np.array([of_one.get(item, np.nan) for item in items[several]])
    return bool(np.isfinite(ratio).sum() >= _FEW_ORDERS) and _share(abs(ratio - 1) < 0.3, ratio) >= _MOST


@dataclass
class _AmountCheck:
    """Tells a line's amount from an order's total and from a count of units."""

    finder: ColumnFinder
    sample: Sample
    trusted: set[str]
    quantity: str | None
    price: str | None
    units: str | None = None
    """A column that is named like an amount, and was found to be a quantity."""

    def fits(self, column: str) -> bool:
        return plain(column) in self.trusted or not (self._is_order_total(column) or self._is_count(column))

    def _is_order_total(self, column: str) -> bool:
        name = plain(column)
        is_of_order = bool(_OF_AN_ORDER.fullmatch(name))
        is_total = is_of_order or bool(_TOTAL.fullmatch(name))
        orders = self._orders(by_time=is_total or self.price is not None)
        items, values = self.sample.text(*self.finder.roles["item"]), self.sample.text(column)
        # Only an order of several items can show whose the value is.
        keys, _, sizes = per_group(orders, items)
        has_lines = pc.is_in(orders, keys.filter(sizes > 1))
        _, filled, distinct = per_group(orders.filter(has_lines), values.filter(has_lines))
        if not filled.any():
            is_beside_line_price = is_total and plain(self.price or "") in LINE_PRICES and name not in LINE_AMOUNTS
            return self.price is not None and (is_of_order or is_beside_line_price)
        if (distinct[filled > 0] == 1).mean() < _MOST:
            return False
        if self.price:
            ratio = self._ratio_to_price(column)[to_mask(has_lines)]
            return _share(ratio <= 1.01, ratio) < _MOST
        # Lines that cost alike prove little if each item always costs the same.
        may_be_prices = filled.max() > 1 and not varying_share(items, values)
        if name in LINE_AMOUNTS or self.sample.distinct(column) == 1 or (may_be_prices and not is_total):
            return is_of_order
        if is_of_order or (is_total and "order" in self.finder.roles):
            return True
        if (filled > 0).sum() >= _FEW_ORDERS:
            raise self.finder.question(
                "amount", f"'{column}' has one value for each order, so it may be the order's total and not the line's"
            )
        return False

    def _orders(self, *, by_time: bool) -> pa.Array:
        """Each row's order. With no column for it, a customer's lines at one time are an order."""
        sample, roles = self.sample, self.finder.roles
        if "order" in roles and "event_type" in roles:  # the rows between two orders are views and the like
            return sample.text(*roles["order"])
        if "order" in roles:
            return pc.fill_null_forward(sample.text(*roles["order"]))
        users = sample.text(*roles["user"])
        if by_time and "time" in roles:
            return pc.if_else(users.is_valid(), sample.text(*roles["user"], *roles["time"]), None)
        return pa.nulls(len(users), pa.string())

    def _is_count(self, column: str) -> bool:
        """Whether the column holds small whole numbers that the price beside it does not explain."""
        if not self.price:
            return False
        values = np.abs(self.sample.numbers(column))
        known = values[np.isfinite(values)]
        if not len(known) or (known % 1).any() or np.median(known) > 10:
            return False
        ratio = self._ratio_to_price(column)
        ratio[ratio == 0] = np.nan  # A free line says nothing either way.
        if not np.isfinite(ratio).any() or _share(np.isclose(ratio, ratio.round()), ratio) >= _MOST:
            return False
        is_near = _share(ratio >= 0.5, ratio) >= _MOST
        if self.quantity or plain(column) not in _MAY_COUNT_UNITS:
            return not is_near
        if is_near:
            raise self.finder.question(
                "amount",
                f"'{column}' holds small whole numbers beside '{self.price}', so it could be money or a quantity. "
                "If it is a quantity, name it as `quantity` in the settings",
            )
        self.units = column
        return True

    def _ratio_to_price(self, column: str) -> np.ndarray:
        """Each value over what its line would cost."""
        cost = self.sample.numbers(str(self.price)) * (self.sample.numbers(self.quantity) if self.quantity else 1)
        with np.errstate(all="ignore"):
            return np.abs(self.sample.numbers(column) / cost)


def _share(condition: np.ndarray, values: np.ndarray) -> float:
    """How often a condition holds where the values are known; 1 if none is."""
    known = np.isfinite(values)
    return float(condition[known].mean()) if known.any() else 1.0
