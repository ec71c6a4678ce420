"""A shop whose customers browse, with a planted link between views and purchases."""

import numpy as np
import pyarrow as pa

DAY = 86_400_000_000


def browsing(users=500, items=200, seed=0):
    """Customers buy mostly within one of five clubs' items. They view half of their purchases in the weeks before,
    and as many other items of their club. Their clicks are pure noise."""
    chance = np.random.default_rng(seed)

    def draw(each, loyalty):
        user = np.repeat(np.arange(users), each)
        own = user % 5 + 5 * chance.integers(items // 5, size=len(user))
        item = np.where(chance.random(len(user)) < loyalty, own, chance.integers(items, size=len(user)))
        return np.stack([user, item, chance.integers(200 * DAY, size=len(user))])

    bought = draw(12, 0.85)
    early = bought[:, chance.random(bought.shape[1]) < 0.5]
    early[2] -= chance.integers(DAY, 30 * DAY, early.shape[1])
    parts = {"purchase": bought, "view": np.hstack([early, draw(6, 0.85)]), "click": draw(12, 0)}
    user, item, time = np.hstack(list(parts.values()))
    return pa.table(
        {
            "user_id": [f"u{code}" for code in user],
            "item_id": [f"i{code}" for code in item],
            "event_type": np.repeat(list(parts), [part.shape[1] for part in parts.values()]),
            "timestamp": pa.array(time + 19_000 * DAY, pa.timestamp("us", "UTC")),
        }
    )
