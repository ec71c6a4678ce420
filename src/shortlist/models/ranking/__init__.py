"""Models that make lists from who chose what, and the two-stage ranker over them."""

MODELS: dict[str, str] = {
    "trending": f"{__name__}.trending:Trending",
    "item-knn": f"{__name__}.neighbours:ItemKnn",
    "rp3beta": f"{__name__}.neighbours:Rp3Beta",
    "ease": f"{__name__}.ease:Ease",
    "transitions": f"{__name__}.transitions:Transitions",
    "ranker": f"{__name__}.ranker:Ranker",
}
