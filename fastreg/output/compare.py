"""Several fits side by side, as in a paper."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastreg.estimators.estimate import Estimate
from fastreg.inference.profile import firth_notes
from fastreg.output.columns import Series, chosen_rows, listed, series_of, strings
from fastreg.output.statistics import LABELS, statistic, statistic_cell
from fastreg.tables.cells import Number, cell, number
from fastreg.tables.markup import joined
from fastreg.tables.page import Grid, Page, Row
from fastreg.tables.printable import Printable
from fastreg.tables.table import Table

STAR_LEVELS = (0.1, 0.05, 0.01)
DEFAULT_STATS = ("nobs", "rsquared", "rsquared_within", "prsquared", "first_stage_f")


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable):
    """What `compare` returns. Print it, or call `to_latex`, `to_markdown`, `to_html` or `to_text`."""

    fits: Sequence[Any]
    series: Sequence[Series]
    labels: Sequence[str]
    terms: Sequence[str]
    stats: Sequence[str]
    stars: Sequence[float]
    rename: Mapping[str, str]
    rows: Mapping[str, Sequence[Any]]
    title: str | None
    notes: Sequence[str]

    @property
    def estimates(self) -> list[Estimate]:
        return [own.estimate for own in self.series]

    def _page(self, digits: int, elide: bool) -> Page:
        header = [["", *self.labels], ["", *(self._shown(fit.spec.response) for fit in self.estimates)]]
        if len({fit.model for fit in self.estimates}) > 1:
            header.append(["", *(fit.model.title for fit in self.estimates)])
        if any(own.derived is not None for own in self.series):
            header.append(["", *(self._shown(own.kind) for own in self.series)])
        extra = [[str(name), *(cell(v, digits) for v in values)] for name, values in self.rows.items()]
        sections: list[Sequence[Row]] = [
            list(self._coefficient_rows(digits)),
            [*self._fixed_effect_rows(), *extra],
            [
                [LABELS[key], *(statistic_cell(fit, key, digits) for fit in self.estimates)]
                for key in self.stats
            ],
        ]
        grid = Grid("l" + "c" * len(self.fits), header, sections)
        return Page([grid], self.title, [*self._legend(), *self.notes])

    def table(self, digits: int = 4, *, decimals: int | None = None) -> Table:
        """The cells as a `Table` of text."""
        header, *rows = self._whole_page(digits, decimals).grids[0].rows
        names = [
            "term",
            *(
                f"{label} ({i})" if header.count(label) > 1 else label
                for i, label in enumerate(header[1:], 1)
            ),
        ]
        return Table(
            dict(zip(names, ([str(row[j]) for row in rows] for j in range(len(names))), strict=True)),
            self.title,
        )

    def to_pandas(self) -> Any:
        """The cells as a pandas DataFrame of text."""
        return self.table().to_pandas()

    def to_polars(self) -> Any:
        """The cells as a polars DataFrame of text."""
        return self.table().to_polars()

    def to_maketables(self, **options: Any) -> Any:
        """The fits as a ``maketables.ETable``, for Word, Typst and more. The options are that class's."""
        import maketables

        if any(own.derived is not None for own in self.series):
            raise TypeError("maketables takes fits, not tables of effects or ratios; use to_latex or to_html")
        return maketables.ETable([_HooksOnly(fit) for fit in self.fits], **options)

    def _shown(self, name: str) -> str:
        return str(self.rename.get(name, name))

    def _coefficient_rows(self, digits: int) -> Iterator[Row]:
        columns = [self._coefficient_cells(own, digits) for own in self.series]
        for term in self.terms:
            estimates, errors = zip(*(column.get(term, ("", "")) for column in columns), strict=True)
            yield [self._shown(term), *estimates]
            yield ["", *errors]

    def _coefficient_cells(self, series: Series, digits: int) -> dict[str, tuple[str, str]]:
        cells: dict[str, tuple[str, str]] = {}
        table = series.table()
        for i, name in enumerate(series.names):
            if math.isnan(estimate := table["estimate"][i]):
                cells[name] = ("collinear" if series.derived is None else "NaN", "")
                continue
            stars = "*" * sum(bool(table["p_value"][i] < level) for level in self.stars if "p_value" in table)
            if series.are_ratios:  # A ratio's interval is not symmetric, so a standard error would mislead.
                below = f"[{number(table['conf_low'][i], digits)}, {number(table['conf_high'][i], digits)}]"
            else:
                below = f"({number(table['std_error'][i], digits)})"
            cells[name] = (Number(number(estimate, digits) + stars), Number(below))
        return cells

    def _fixed_effect_rows(self) -> Iterator[Row]:
        sets = [fit.absorbed.effects if fit.absorbed else () for fit in self.estimates]
        rows: dict[tuple[frozenset[str], str | None], list[str]] = {}
        for column, effects in enumerate(sets, 1):
            for effect in effects:
                factor = joined(map(self._shown, effect.variables), "^")
                for slope in None, *effect.slopes:
                    what = ["fixed effects"] if slope is None else ["slopes of", self._shown(slope)]
                    key = frozenset(effect.variables), slope
                    rows.setdefault(key, [joined([factor, *what], " "), *["No"] * len(sets)])[column] = "Yes"
        yield from rows.values()

    def _legend(self) -> Iterator[str]:
        kinds = self._by_column([[own.estimate.covariance.description] for own in self.series])
        where = "" if all(own.are_ratios for own in self.series) else " in parentheses"
        yield joined([f"Standard errors{where}: ", joined(kinds, "; "), "."])
        for note in self._by_column([_remarks(own) for own in self.series]):
            yield joined([note, "."])
        if self.stars:
            yield ", ".join(f"{'*' * n} p < {level:g}" for n, level in enumerate(self.stars, 1))

    def _by_column(self, remarks: list[list[str]]) -> list[str]:
        """Each remark once, with the columns that it is about unless it is about all."""
        users: dict[str, list[str]] = {}
        for label, own in zip(self.labels, remarks, strict=True):
            for remark in own:
                users.setdefault(remark, []).append(label)
        return [
            remark if len(labels) == len(remarks) else joined([remark, " in ", joined(labels, ", ")])
            for remark, labels in users.items()
        ]


def _remarks(series: Series) -> list[str]:
    """What a reader must know of a column's p-values and intervals."""
    if series.derived is None:
        return [note.rstrip(".") for note in firth_notes(series.estimate)]
    remarks = [note.rstrip(".") for note in series.derived.notes]
    level = 100 * (1 - series.derived.origin.alpha)
    return [f"{level:g}% intervals are in brackets", *remarks] if series.are_ratios else remarks


def compare(
    fits: Iterable[Any] | Mapping[str, Any],
    *,
    labels: Sequence[str] | None = None,
    stars: bool | Sequence[float] = False,
    stats: Sequence[str] | None = None,
    keep: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    rows: Mapping[str, Sequence[Any]] | None = None,
    title: str | None = None,
    notes: Sequence[str] = (),
) -> Comparison:
    """Set fits side by side, with standard errors under the estimates.

    Parameters
    ----------
    fits : list or dict of fits
        The keys of a dict label the columns. A table of marginal effects, means, comparisons or odds ratios may
        stand in for a fit.
    labels : list of str, optional
        Column labels, in place of (1), (2), ...
    stars : bool or list of float
        True marks p-values below 0.1, 0.05 and 0.01; or give the levels.
    stats : list of str, optional
        The statistics at the foot, by the fit's attribute: "nobs", "rsquared_adj", "aic", ...
        By default, the observations and whichever R² the fits have.
    keep, drop : list of str
        The coefficients to show, in order, or to hide. A factor's name stands for all of its levels.
    rename : dict, optional
        Names to print for coefficients, responses and absorbed factors. Any text may be a `fastreg.Latex`.
    rows : dict, optional
        Further rows, each with one value for each fit.
    title : str, optional
        The heading, and the caption in LaTeX.
    notes : list of str
        Printed below the table.

    Returns
    -------
    Comparison
        It prints itself, and has `to_text`, `to_markdown`, `to_html` and `to_latex`.

    Examples
    --------
    >>> import fastreg as fr
    >>> data = {"y": [1, 3, 2, 5, 4, 7], "x": [0, 1, 2, 3, 4, 5], "z": [2, 0, 1, 3, 1, 0]}
    >>> table = fr.compare([fr.ols("y ~ x", data), fr.ols("y ~ x + z", data)], stars=True)
    >>> table.terms
    ['Intercept', 'x', 'z']
    """
    fits, keys = listed(fits)
    series = series_of(fits)
    labels = (keys or [f"({n + 1})" for n in range(len(fits))]) if labels is None else strings(labels)
    rows = {
        name: [values] if isinstance(values, str) else list(values) for name, values in (rows or {}).items()
    }
    for name, values in [("labels", labels), *((f"rows[{name!r}]", v) for name, v in rows.items())]:
        if len(values) != len(fits):
            raise ValueError(f"{name} has {len(values)} values for {len(fits)} fits; give one for each")

    terms = chosen_rows(series, keep, drop)
    stats, levels = _statistics([own.estimate for own in series], stats), _star_levels(stars)
    return Comparison(
        fits, series, labels, terms, stats, levels, dict(rename or {}), rows, title, strings(notes)
    )


def _statistics(fits: Sequence[Estimate], stats: Sequence[str] | None) -> list[str]:
    if stats is None:
        return [key for key in DEFAULT_STATS if any(statistic(fit, key) is not None for fit in fits)]
    keys = strings(stats)
    for key in keys:
        if key not in LABELS:
            raise ValueError(f"stats names {key!r}; choose from {', '.join(LABELS)}")
    return keys


def _star_levels(stars: Any) -> Sequence[float]:
    if not isinstance(stars, Iterable):
        if stars not in (True, False, None):
            raise ValueError(f"stars is True, False or a list of levels, not {stars!r}")
        return STAR_LEVELS if stars else ()
    levels = sorted(stars, reverse=True)
    if not all(0 < level < 1 for level in levels):
        raise ValueError(f"the levels in stars must lie between 0 and 1, not {stars!r}")
    return levels


class _HooksOnly:
    """A fit with nothing but its hooks. maketables takes whatever has `params` for a statsmodels result."""

    def __init__(self, fit: Any) -> None:
        self._fit = fit

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__maketables_"):
            raise AttributeError(name)
        return getattr(self._fit, name)
