"""Models that predict ratings."""

_CLASSES = {
    "constant": "baselines:Constant",
    "global-mean": "baselines:GlobalMean",
    "user-mean": "baselines:UserMean",
    "item-mean": "baselines:ItemMean",
    "random": "baselines:Random",
    "biases": "baselines:Biases",
    "user-based": "neighbours:UserBased",
    "item-based": "neighbours:ItemBased",
    "slope-one": "slope_one:SlopeOne",
    "svd": "factorised:Svd",
    "svd++": "svdpp:SvdPlusPlus",
    "nmf": "factorised:Nmf",
    "pmf": "factorised:Pmf",
    "bpmf": "bpmf:Bpmf",
    "nlpmf": "nlpmf:Nlpmf",
    "npca": "npca:Npca",
    "rank-based": "rank_based:RankBased",
    "content": "content:Content",
}
MODELS: dict[str, str] = {name: f"{__name__}.{path}" for name, path in _CLASSES.items()}
