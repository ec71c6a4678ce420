"""Finds models by name, and reads specs such as `als:rank=64,iterations=10`."""

from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from shortlist.config.spec import split_spec
from shortlist.errors import InputError, suggest

if TYPE_CHECKING:
    from shortlist.models.base import Model

# Named by path, so that a model's module is imported only when it is used.
GENERAL_MODELS = {
    "popular": "shortlist.models.baselines.popular:Popular",
    "als": "shortlist.models.factorisation.als:Als",
    "als-explicit": "shortlist.models.factorisation.als_explicit:ExplicitAls",
    "sgd": "shortlist.models.factorisation.sgd:Sgd",
    "mllib-als": "shortlist.models.factorisation.mllib:MllibAls",
}
LIST_MODELS = {
    "trending": "shortlist.models.baselines.trending:Trending",
    "frequent": "shortlist.models.baselines.frequent:Frequent",
    "item-knn": "shortlist.models.neighbours.item_knn:ItemKnn",
    "rp3beta": "shortlist.models.neighbours.item_knn:Rp3Beta",
    "ease": "shortlist.models.neighbours.ease:Ease",
    "transitions": "shortlist.models.neighbours.transitions:Transitions",
    "ranker": "shortlist.models.ranker.model:Ranker",
}
RETAIL_MODELS = {
    "tanimoto": "shortlist.models.retail.businesses:Tanimoto",
    "conditional": "shortlist.models.retail.businesses:Conditional",
    "customer-knn": "shortlist.models.retail.customers:CustomerKnn",
    "botticelli": "shortlist.models.retail.botticelli:Botticelli",
    "covariance": "shortlist.models.retail.covariance:Covariance",
    "random-forest": "shortlist.models.retail.forest:RandomForest",
    "ensemble": "shortlist.models.retail.ensemble:Ensemble",
}
RATING_MODELS = {
    "constant": "shortlist.models.baselines.ratings:Constant",
    "global-mean": "shortlist.models.baselines.ratings:GlobalMean",
    "user-mean": "shortlist.models.baselines.ratings:UserMean",
    "item-mean": "shortlist.models.baselines.ratings:ItemMean",
    "random": "shortlist.models.baselines.ratings:Random",
    "biases": "shortlist.models.baselines.ratings:Biases",
    "user-based": "shortlist.models.ratings.neighbourhood.knn:UserBased",
    "item-based": "shortlist.models.ratings.neighbourhood.knn:ItemBased",
    "slope-one": "shortlist.models.ratings.neighbourhood.slope_one:SlopeOne",
    "svd": "shortlist.models.ratings.latent.factorised:Svd",
    "svd++": "shortlist.models.ratings.latent.svdpp:SvdPlusPlus",
    "nmf": "shortlist.models.ratings.latent.factorised:Nmf",
    "pmf": "shortlist.models.ratings.latent.factorised:Pmf",
    "bpmf": "shortlist.models.ratings.latent.bpmf:Bpmf",
    "nlpmf": "shortlist.models.ratings.latent.nlpmf:Nlpmf",
    "npca": "shortlist.models.ratings.latent.npca:Npca",
    "rank-based": "shortlist.models.ratings.neighbourhood.rank_based:RankBased",
    "content": "shortlist.models.ratings.content:Content",
}
BUILT_IN = GENERAL_MODELS | LIST_MODELS | RETAIL_MODELS | RATING_MODELS
ENTRY_POINTS = "shortlist.models"


def model_names() -> list[str]:
    return list(BUILT_IN | _installed())


@cache
def _installed() -> dict[str, str]:
    """The models that other packages offer."""
    return {point.name: point.value for point in entry_points(group=ENTRY_POINTS) if point.name not in BUILT_IN}


def model_class(name: str) -> type[Model[Any]]:
    """The class behind a built-in name, an entry point's name, or `module:Class`."""
    from shortlist.models.base import Model

    path = BUILT_IN.get(name) or _installed().get(name)
    if path is None and ":" in name and name.partition(":")[0] in model_names():
        raise InputError(f"'{name}' should look like name:setting=value,setting=value.")
    if path is None and "," in name:
        raise InputError(f"There is no model '{name}'. To name several, repeat --model.")
    if path is None and ":" not in name:
        raise InputError(f"There is no model '{name}'. {suggest(name, model_names())} `shortlist models` lists them.")
    module, _, attribute = (path or name).partition(":")
    try:
        found = getattr(import_module(module), attribute, None)
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(f"Model '{name}' cannot be imported: {error}. Install it, or add it to PYTHONPATH.") from None
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise InputError(f"Model '{name}': {module} has no subclass of shortlist.models.Model called '{attribute}'.")
    return found


@dataclass(frozen=True)
class ModelSpec:
    """A model's name and the settings that the user fixed."""

    name: str
    fixed: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> ModelSpec:
        name, written = split_spec(text)
        config = model_class(name).Config.parse(written, f"Model '{name}'")
        return cls(name, {key: getattr(config, key) for key in written})

    @property
    def model_class(self) -> type[Model[Any]]:
        return model_class(self.name)

    def build(self, **settings: Any) -> Model[Any]:
        """An unfitted model with these settings, where the user fixed none."""
        return self.model_class(self.model_class.Config.parse(settings | self.fixed, f"Model '{self.name}'"))

    def __str__(self) -> str:
        settings = ",".join(f"{key}={str(v).lower() if isinstance(v, bool) else v}" for key, v in self.fixed.items())
        return f"{self.name}:{settings}" if settings else self.name
