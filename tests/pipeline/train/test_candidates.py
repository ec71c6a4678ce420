from types import SimpleNamespace

from shortlist.config.settings import Settings
from shortlist.models.ranker.plan import Plan
from shortlist.models.registry import ModelSpec
from shortlist.pipeline.train.candidates import can_be_lighter, lighter


def test_only_a_large_default_run_gives_als_the_settings_that_it_has_in_the_ranker():
    small, large = SimpleNamespace(n_pairs=1000), SimpleNamespace(n_pairs=3_000_000)
    assert can_be_lighter(large, Settings()) and not can_be_lighter(small, Settings())
    assert not can_be_lighter(large, Settings(models=["als"]))
    assert not can_be_lighter(large, Settings(tuning={"trials": 5}))
    assert lighter(ModelSpec("als")).build().config == Plan(1, 1, lean=True).factorisations["als"]
    assert lighter(ModelSpec("popular")) == ModelSpec("popular")
