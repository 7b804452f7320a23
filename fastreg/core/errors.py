"""The errors and warnings that fastreg raises, and what their checks and messages share."""

import difflib
from collections.abc import Iterable
from typing import Any

CHANGED = "the data has changed since the fit; fit it again, or fit a copy"


class DataError(ValueError):
    """The data cannot be used as given. The message names the column, row or argument."""


class FormulaError(ValueError):
    """A formula or a hypothesis cannot be read, or names something that does not exist."""


class SeparationError(ValueError):
    """Some columns predict a binary response perfectly, so no finite estimate exists."""


class ConvergenceError(ValueError):
    """The iteration did not reach the maximum of the likelihood."""


class CollinearityWarning(UserWarning):
    """A column is a linear combination of earlier ones. Its coefficient is NaN."""


def suggest(name: str, known: Iterable[str], shown: int = 10) -> str:
    """The end of a message about an unknown name: the nearest known one, or else the first few."""
    known = list(known)
    folded = {other.casefold(): other for other in known}
    nearest = difflib.get_close_matches(name[:100].casefold(), folded, n=1)
    if nearest:
        return f"did you mean {folded[nearest[0]]!r}?"
    return f"the names are {', '.join(map(repr, known[:shown]))}{', …' if len(known) > shown else ''}"


def is_whole(value: Any) -> bool:
    """Whether an argument is an integer of any library, and not a bool."""
    return hasattr(value, "__index__") and not isinstance(value, bool) and not getattr(value, "ndim", 0)
