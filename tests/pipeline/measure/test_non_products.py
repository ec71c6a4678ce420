import pyarrow as pa

from shortlist.pipeline.measure.non_products import likely_non_products


def suggested(titles, declared=()):
    ids = list(titles)
    sold = pa.table({"item_id": ids, "customers": list(range(len(ids)))})
    catalogue = pa.table({"item_id": ids, "title": pa.array(titles.values(), pa.string())})
    return [(row["item_id"], len(row["signs"])) for row in likely_non_products(sold, catalogue, declared)]


def test_charges_and_odd_ids_are_suggested_and_products_are_not():
    products = {f"SKU-{number}": f"Mug {number}" for number in range(100)}
    products |= {"SKU-200": "Kiki's Delivery Service", "SKU-201": "Coffee", "SKU-202": None}
    others = {"SHIP": "Standard shipping", "SKU-900": "Gift card £10", "XX": None, "bank_fee": None}
    assert suggested(products | others) == [("bank_fee", 2), ("SHIP", 2), ("XX", 1), ("SKU-900", 1)]
    assert suggested(products | others, ["SHIP", "XX", "bank_fee"]) == [("SKU-900", 1)]


def test_names_as_ids_are_no_sign():
    assert suggested(dict.fromkeys(["Corner Shop", "7 Eleven", *(f"Shop {chr(65 + n)}" for n in range(58))])) == []
