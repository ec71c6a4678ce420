import pandas as pd

from shortlist.demo.synthetic_data import generate_transactions


def test_signals_have_no_amount_and_go_on_to_the_last_day(tmp_path):
    rows = pd.read_csv(generate_transactions(tmp_path, customers=300, merchants=60, signals=True).transactions)
    assert set(rows.event_type) == {"purchase", "refund", "view", "wishlist", "dislike"}
    views, purchases = (rows[rows.event_type == name] for name in ("view", "purchase"))
    assert views.amount.isna().mean() > 0.99 and views.timestamp.iloc[-1][:10] == purchases.timestamp.iloc[-1][:10]
