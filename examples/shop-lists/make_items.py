"""Makes the item table that this data set lacks, and that a shop would export: python make_items.py DATA OUT"""

import re
import sys
from pathlib import Path

import pandas as pd

# The first pattern that a title matches decides.
CATEGORIES = {
    "Christmas": r"christmas|xmas|advent|santa|reindeer|sleigh|snowflake|snowman|noel",
    "Cards and wrap": r"(?<!playing )cards?(?! (wallet|holder|game))|wrap|gift (bag|tags?|tape)|ribbons?",
    "Party": r"bunting|party|balloons?|paper (chain|plates?|cups?|napkins?)|garland",
    "Bags": r"(?<!tea )(?<!bean )bags?|shopper|backpack|rucksack|purse|wallet",
    "Candles and lights": r"candles?|candleholder|candlestick|t-? ?lights?|lantern|lights?(?! (pink|blue))|lamp",
    "Toys and crafts": r"feltcraft|craft|toys?|games?|jigsaws?|playhouse|dominoe?s|skittles|harmonica|playing|doll",
    "Stationery": r"pens?|pencils?|notebook|sketchbook|journal|erasers?|ruler|stationery|stickers?|crayons|stamp",
    "Kitchen": r"cake\w*|baking|mugs?|cups?|teacup|tea|teapot|plates?|bowls?|jug|jam|pantry|cutlery|apron|kitchen"
    r"|egg ?cup|spoons?|pan|cutters?|moulds?|recipe|lunch box|snack boxes|coasters?|scales|oven|bread|biscuit|popcorn",
    "Garden": r"garden|gardeners|watering|plant|planter|kneeling|parasol|herb|trellis",
    "Jewellery": r"necklace|bracelet|earrings?|bangle|brooch",
    "Home": r"doormat|clock|frame|sign|cushion|mirror|hooks?|drawer|knob|cabinet|hot water bottle|doorstop|wicker"
    r"|decoration|ornament|hanging|chalkboard|rack|hanger|wall|vase",
}
DAYS_IN_STOCK = 30
"""The data has no stock levels, so an item counts as in stock if it has sold within so many days."""


def category(title: str) -> str:
    return next((name for name, words in CATEGORIES.items() if re.search(rf"\b({words})\b", title, re.I)), "Gifts")


def item_table(folder: Path) -> pd.DataFrame:
    files = sorted(folder.glob("*.csv*"))
    lines = pd.concat(pd.read_csv(file, dtype={"StockCode": str}, parse_dates=["InvoiceDate"]) for file in files)
    sales = lines.query("Quantity > 0 and UnitPrice > 0").dropna(subset=["CustomerID", "Description"])
    items = sales.groupby("StockCode").agg(
        title=("Description", "last"), price=("UnitPrice", "median"), last_sold=("InvoiceDate", "max")
    )
    last_sold = items.pop("last_sold")
    return items.assign(
        title=items["title"].str.split().str.join(" "),
        category=items["title"].map(category),
        url="https://shop.example/products/" + items.index.str.replace(" ", "-"),
        in_stock=last_sold > last_sold.max() - pd.Timedelta(days=DAYS_IN_STOCK),
    )


if __name__ == "__main__":
    item_table(Path(sys.argv[1])).to_csv(sys.argv[2], float_format="%.2f")
