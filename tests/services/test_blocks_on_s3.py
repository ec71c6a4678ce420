import pandas as pd

import shortlist
from shortlist.storage.home import Home
from shortlist.storage.ownership import lake_of


def test_blocks_kept_on_s3_give_the_lists_of_a_run_in_memory(bucket, files, tmp_path):
    def lists(**options):
        shortlist.run(files / "ratings.csv", models=["als:rank=4,iterations=3"], home=tmp_path, force=True, **options)
        rows = shortlist.table("recommendations", home=tmp_path).sort_values(["user_id", "rank"], ignore_index=True)
        return rows[["user_id", "item_id", "score"]]

    pd.testing.assert_frame_equal(lists(engine={"distribute": "always"}), lists(), atol=1e-4)
    assert not lake_of(Home.at(tmp_path)).paths("staging", recursive=True)
