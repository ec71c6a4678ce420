"""A progress bar for long work."""

from tqdm import tqdm


def progress_bar(label: str, total: int) -> tqdm:
    """A bar with the time left. It shows only on a terminal, after a few seconds, and goes when it is closed."""
    layout = "{desc} {bar} {percentage:3.0f}%, {remaining} left"
    return tqdm(desc=label, total=total, bar_format=layout, ncols=80, delay=3, leave=False, disable=None)
