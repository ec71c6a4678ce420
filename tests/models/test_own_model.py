import re
import subprocess
import sys
from pathlib import Path

import pytest

from shortlist.models import ModelSpec, Recommender, check_model, registry
from shortlist.models.factorisation.als import Als, AlsConfig

PAGE = Path(__file__).parents[2] / "docs" / "own-model.md"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The page's skeleton, as a package with an entry point whose name is not the model's own."""
    (tmp_path / "my_models.py").write_text(re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1])
    record = tmp_path / "my_models-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: my-models\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[shortlist.models]\nmine = my_models:Projection\n")
    monkeypatch.syspath_prepend(tmp_path)
    registry._installed.cache_clear()
    yield
    registry._installed.cache_clear()
    sys.modules.pop("my_models", None)


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("spec", ["my_models:Projection", "my_models:Projection:rank=5", "mine"])
def test_the_documented_skeleton_conforms(spec):
    assert [result for result in check_model(spec) if result.status != "passed"] == []


class Tweaked(Als):
    pass


def test_a_subclass_of_a_built_in_model_loads_as_itself(planted, tmp_path):
    Recommender.fit(Tweaked(AlsConfig(rank=4)), planted.dataset()).save(tmp_path)
    loaded = Recommender.load(tmp_path)
    assert type(loaded.model) is ModelSpec.parse(f"{__name__}:Tweaked").model_class
    assert loaded.recommend(["user 1"], 1)["source"].to_pylist() == ["Tweaked"]


def test_importing_the_package_is_light():
    code = "import sys, shortlist.models; sys.exit('numba' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
