"""The names of lists, and of the tables, columns and assets that each list has."""

DEFAULT_LIST = "default"
"""The list that the top level of the settings describes."""
LIST_NAME = r"[a-z][a-z0-9_-]{0,39}"
OWN_COLUMNS = (
    *("user_id", "customer", "item_id", "rank", "score", "source", "reason", "title", "because_item_id", "within"),
    *("model_version", "interactions_version"),
)
"""The columns of a list's tables that do not come from the item table."""


def suffixed(name: str, list_name: str) -> str:
    """The name of one list's table or asset, such as `recommendations_email`."""
    return name if list_name == DEFAULT_LIST else f"{name}_{list_name}"
