"""Recommenders for merchants and shops, from customers in common and customers' histograms."""

MODELS: dict[str, str] = {
    "tanimoto": f"{__name__}.businesses:Tanimoto",
    "conditional": f"{__name__}.businesses:Conditional",
    "customer-knn": f"{__name__}.customers:CustomerKnn",
    "botticelli": f"{__name__}.botticelli:Botticelli",
    "covariance": f"{__name__}.covariance:Covariance",
    "random-forest": f"{__name__}.forest:RandomForest",
    "ensemble": f"{__name__}.ensemble:Ensemble",
}
