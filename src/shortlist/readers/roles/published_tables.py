"""Published tables whose columns have no names, or misleading ones."""

from collections.abc import Sequence

MOVIELENS_GENRES = [
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western"),
]


def headerless_items(row: Sequence[str]) -> list[str] | None:
    """The column names of MovieLens' `u.item` or `movies.dat`, if a row looks like theirs."""
    if len(row) == 5 + len(MOVIELENS_GENRES) and set(row[5:]) <= {"0", "1"}:
        return ["item_id", "title", "release_date", "video_release_date", "imdb_url", *MOVIELENS_GENRES]
    if len(row) in (2, 3) and all(any(map(str.isalpha, cell)) for cell in row[1:]):
        return ["item_id", "title", "genres"][: len(row)]
    return None


def headerless_users(row: Sequence[str]) -> list[str] | None:
    """The column names of MovieLens' `u.user` or `users.dat`, if a row looks like theirs."""
    if len(row) == 5 and row[1].isdigit() and row[2] in ("M", "F"):
        return ["user_id", "age", "gender", "occupation", "zip_code"]
    if len(row) == 5 and row[2].isdigit() and row[1] in ("M", "F"):
        return ["user_id", "gender", "age", "occupation", "zip_code"]
    return None


def is_first_goodbooks(columns: Sequence[str]) -> bool:
    """Whether it is goodbooks' first edition, whose ratings point to the books' `id` and not their `book_id`."""
    return {"id", "book_id", "best_book_id", "work_id"} <= set(columns)
