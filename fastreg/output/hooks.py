"""The attributes by which the maketables package recognises and reads a fit."""

from typing import Any

from fastreg.output.statistics import is_binary, statistic

# Its names for statistics, where they are not ours.
_KEYS = {
    "N": "nobs",
    "r2": "rsquared",
    "adj_r2": "rsquared_adj",
    "r2_within": "rsquared_within",
    "pseudo_r2": "prsquared",
    "ll": "llf",
    "rmse": "sigma",
    "se_type": "covariance",
}


class MaketablesHooks:
    """Mixed into every fit."""

    @property
    def __maketables_coef_table__(self: Any) -> Any:
        table = self.tidy().to_pandas().set_index("term").rename_axis("Coefficient")
        table.columns = ["b", "se", "t", "p", "ci95l", "ci95u"]
        return table

    def __maketables_stat__(self, key: str) -> Any:
        return statistic(self, _KEYS.get(key, key))

    @property
    def __maketables_depvar__(self: Any) -> str:
        return self.spec.response

    @property
    def __maketables_fixef_string__(self: Any) -> str | None:
        absorbed = self.absorbed
        return absorbed.name if absorbed else None

    @property
    def __maketables_vcov_info__(self: Any) -> dict[str, str]:
        return {"vcov_type": self.covariance.description}

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "pseudo_r2" if is_binary(self) else "r2"]


class HooksOnly:
    """A fit with nothing but its hooks. maketables takes whatever has `params` for a statsmodels result."""

    def __init__(self, fit: Any) -> None:
        self._fit = fit

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__maketables_"):
            raise AttributeError(name)
        return getattr(self._fit, name)
