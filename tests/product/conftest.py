import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.product import webhooks


@pytest.fixture
def webhook():
    with webhooks.serving() as server:
        yield server


@pytest.fixture(scope="session")
def shortlist_command():
    def call(*arguments, expect=0, **options):
        command = [sys.executable, "-m", "shortlist", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == expect, done.stderr
        return done

    return call


@pytest.fixture(scope="session")
def ratings():
    """Four clubs of readers, each fond of its own quarter of sixty books."""
    chance, rows = np.random.default_rng(0), []
    for user in range(120):
        own = chance.choice(np.arange(user % 4, 60, 4), 9, replace=False)
        others = chance.choice(np.setdiff1d(np.arange(60), own), 2, replace=False)
        for item in [*own, *others]:
            stars = 5 if item % 4 == user % 4 else 2
            rows.append((1000 + user, int(item), stars - chance.integers(2), 1_600_000_000 + chance.integers(10**7)))
    return pd.DataFrame(rows, columns=["userId", "bookId", "rating", "timestamp"])


@pytest.fixture(scope="session")
def files(ratings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    ratings.assign(userId="reader-" + ratings.userId.astype(str)).to_csv(folder / "ratings.csv", index=False)
    titles = ["=1+1", *(f"Book {number}" for number in range(1, 60))]
    pd.DataFrame({"bookId": range(60), "title": titles}).to_csv(folder / "books.csv", index=False)
    return folder
