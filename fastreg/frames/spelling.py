"""Labels that were probably meant as something else: as one label, or as numbers.

Each check reads the levels and not the rows. The levels are joined into one text, so that a million take a few
passes of Python's string methods.
"""

import functools
import re
import string
import unicodedata
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from fastreg.core.errors import DataError, LabelWarning, warn
from fastreg.frames.factors import Declared, Labels, is_number_text, occurring
from fastreg.frames.levels import listing, plain
from fastreg.frames.screening import first_row

END = "\0"  # stands before and after each label in the joined text
# The verdict on a text up to this long is remembered, since a loop of small fits meets the same labels.
CACHED_LENGTH = 4000

SPACES = "\t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
# The soft hyphen, zero-width spaces, marks of direction and the byte-order mark.
UNSEEN = "\xad\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
JOINERS = "\u200c\u200d\ufe0e\ufe0f"  # unseen too, but part of the spelling in some scripts

# A number as people write it: 1,234.50, $3.20, 3,20, −3 or 12%.
AMOUNT = re.compile(r"[-+−–]?[$€£¥]? ?[-−]?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+)?([eE][-+−]?\d+)?\s?[%€]?")
# The sign of a numeric column that a few marks such as "NA" have turned into text.
FEWEST_NUMBERS, MOST_MARKS = 10, 3


def _without(text: str, characters: str, replacement: str = "") -> str:
    for character in characters:
        if character in text:
            text = text.replace(character, replacement)
    return text


def _as_seen(text: str) -> str:
    """The joined labels without the differences that a reader cannot see."""
    text = _without(_without(unicodedata.normalize("NFC", text), UNSEEN), SPACES, " ")
    if " " not in text:
        return text
    blank = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8) <= ord(" ")
    if not (blank[1:] & blank[:-1]).any():  # no space is doubled, or at the edge of a label
        return text
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace(f" {END}", END).replace(f"{END} ", END)


def _as_read(text: str) -> str:
    """And without those of case, width and a final full stop."""
    text = _without(unicodedata.normalize("NFKC", _as_seen(text)), JOINERS)
    # ASCII labels can differ in case only if some letter occurs in both cases.
    if not text.isascii() or any(c in text and c.lower() in text for c in string.ascii_uppercase):
        text = text.casefold()
    return re.sub(f"(?<=[^{END}])[.。]{END}", END, text) if "." in text or "。" in text else text


def _twins(text: str, fold: Callable[[str], str]) -> tuple[str, str] | None:
    """Two of the joined labels that `fold` makes equal."""
    if (folded := fold(text)) == text:
        return None
    keys = folded.split(END)[1:-1]
    hashes = np.sort(np.fromiter(map(hash, keys), np.int64, len(keys)))  # three times as fast as a set
    if (hashes[1:] != hashes[:-1]).all():
        return None
    first: dict[str, str] = {}
    for key, label in zip(keys, text.split(END)[1:-1], strict=True):
        if first.setdefault(key, label) != label:
            return first[key], label
    return None


def _verdict(text: str) -> tuple[tuple[str, str], bool] | None:
    """Two labels that look alike, and whether they look the same."""
    alike = _twins(text, _as_read)
    same = alike and _twins(text, _as_seen)
    return alike and (same or alike, bool(same))


_remembered_verdict = functools.lru_cache(maxsize=64)(_verdict)


def _lookalikes(levels: Collection[Any]) -> tuple[tuple[str, str], bool] | None:
    try:
        text = END.join(levels)
    except TypeError:
        texts = (v.decode(errors="backslashreplace") if isinstance(v, bytes) else v for v in levels)
        levels = [level for level in texts if isinstance(level, str)]
        text = END.join(levels)
    if text.count(END) >= len(levels):
        text = END.join(level.replace(END, UNSEEN[0]) for level in levels)
    return (_remembered_verdict if len(text) < CACHED_LENGTH else _verdict)(f"{END}{text}{END}")


def check_levels(levels: Collection[Any], name: str, declared: bool = False) -> None:
    """Refuse two labels that differ invisibly. Warn if they are declared categories, or only look alike."""
    if (found := _lookalikes(levels)) is None:
        return
    pair, same = found
    show = ascii if same and len({unicodedata.normalize("NFC", label) for label in pair}) == 1 else repr
    message = f"column {name!r} holds both {show(pair[0])} and {show(pair[1])}, which differ only "
    if not same:
        message += "in case, width or a final full stop"
    else:
        message += "in spaces, invisible characters or Unicode form"
    if same and not declared:
        raise DataError(
            f'{message}; clean the labels, as with .str.strip() and .str.normalize("NFC"), '
            "or make the column categorical if they are meant to differ"
        )
    warn(f"{message}; they count as two labels", LabelWarning)


def check_labels(labels: Labels, keep: np.ndarray | None = None) -> None:
    """`check_levels` for the labels that the kept rows have."""
    if labels.levels.dtype.kind in "OUS" and _lookalikes(labels.levels.tolist()):
        present = labels.levels[occurring(labels, keep)]
        check_levels(present.tolist(), labels.name, isinstance(labels, Declared))


def _is_number(level: Any) -> bool:
    if not isinstance(level, str):
        return isinstance(level, int | float) or is_number_text(level)
    return _has_digit(level) and (is_number_text(level) or AMOUNT.fullmatch(level.strip()) is not None)


def _has_digit(level: Any) -> bool:
    return re.search(r"\d", str(level)) is not None and level != "#DIV/0!"  # a spreadsheet's mark


def _obstacles(levels: list[Any]) -> Iterator[Any]:
    """The levels that kept a column of numbers from being read as numbers, if it is such a column."""
    marks = []
    for level in levels:
        if not _is_number(level):
            marks.append(level)
            if _has_digit(level) or len(marks) > MOST_MARKS:
                return  # codes, such as 65+
        elif isinstance(level, str) and level.isdigit() and level.startswith("0") and len(level) > 1:
            return  # postcodes
    if len(levels) - len(marks) >= FEWEST_NUMBERS:
        yield from marks
        yield from (v for v in levels if isinstance(v, str) and not is_number_text(v.replace(" ", "")))


def check_not_numbers(
    name: str, levels: list[Any], nrows: float, labels: Labels | None = None, keep: np.ndarray | None = None
) -> None:
    """Refuse numbers that arrived as text. `levels` are those of `nrows` kept rows, which `labels` has."""
    advice = f"or write C({name}) to use it as a factor"
    if len(levels) >= FEWEST_NUMBERS and (obstacle := next(_obstacles(levels), None)) is not None:
        where = ""
        if labels is not None:
            where = f" in row {first_row(labels.codes == labels.levels.tolist().index(obstacle), keep)}"
        raise DataError(
            f"column {name!r} holds numbers stored as text, and {plain(obstacle)!r}{where} does not read as "
            f"one; convert the column, as with na_values=, decimal= or thousands= when reading it, {advice}"
        )
    sample = levels[:: len(levels) // 20 + 1]
    numbers = list(filter(_is_number, sample)) if len(levels) > 2 else []
    if len(numbers) < 0.75 * len(sample) or not any(isinstance(level, str | bytes) for level in numbers):
        return
    # Codes such as "1", "2", "3" repeat. Measurements hardly do, or else have many fractional values.
    fractional = len(levels) > 20 and not all(is_number_text(v) and float(v).is_integer() for v in numbers)
    if fractional or 2 * len(levels) > nrows:
        raise DataError(
            f"column {name!r} holds numbers stored as text ({listing(levels)}); "
            f"convert it to a numeric type, {advice}"
        )
