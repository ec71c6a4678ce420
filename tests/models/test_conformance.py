import numpy as np
import pytest

from shortlist.models import registry
from shortlist.models.baselines.popular import Popular
from shortlist.models.conformance import check_model
from shortlist.models.factorisation.als import Als

LOCAL = [name for name in registry.model_names() if not registry.model_class(name).needs_spark]


@pytest.mark.parametrize("spec", [*LOCAL, "als-explicit:nonnegative=true"])
def test_every_model_conforms(spec):
    assert [result for result in check_model(spec) if result.status != "passed"] == []


class Vandal(Als):
    def fit(self, data, seed):
        super().fit(data, seed)
        data.rating[0] += 1


class Unseeded(Als):
    seeds = iter(range(1000))

    def fit(self, data, seed):
        super().fit(data, next(self.seeds))


class Forgetful(Popular):
    def fit(self, data, seed):
        self._inner = Popular(self.config)
        self._inner.fit(data, seed)

    def offer(self, data, users, best):
        self._inner.offer(data, users, best)


class Stale(Als):
    def fold_in(self, data):
        return self


class Impersonal(Popular):
    personal = True


class Doubles(Als):
    def score(self, data, users):
        return super().score(data, users).astype(np.float64)


@pytest.mark.parametrize(
    ("family", "check", "status"),
    [
        (Vandal, "leaves its input unchanged", "failed"),
        (Unseeded, "repeats on any number of threads", "failed"),
        (Forgetful, "survives saving and loading", "failed"),
        (Stale, "folds in as it trained", "failed"),
        (Impersonal, "learns the planted pattern", "failed"),
        (Impersonal, "beats the trivial baselines", "warning"),
        (Doubles, "scores a fresh block", "failed"),
    ],
)
def test_a_faulty_model_is_caught(monkeypatch, family, check, status):
    monkeypatch.setitem(registry.BUILT_IN, "faulty", f"{__name__}:{family.__name__}")
    monkeypatch.setattr(family, "name", "faulty")
    [result] = [result for result in check_model("faulty") if result.name == check]
    assert result.status == status
    assert result.detail
