"""The attributes by which the maketables package recognises and reads a fit."""

from typing import Any

from fastreg.output.statistics import statistic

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

    def __maketables_stat__(self: Any, key: str) -> Any:
        return statistic(self.estimate, _KEYS.get(key, key))

    @property
    def __maketables_depvar__(self: Any) -> str:
        return self.spec.response

    @property
    def __maketables_fixef_string__(self: Any) -> str | None:
        absorbed = self.absorbed
        return "+".join(absorbed.labels) if absorbed else None

    @property
    def __maketables_vcov_info__(self: Any) -> dict[str, str]:
        return {"vcov_type": self.covariance.description}

    @property
    def __maketables_default_stat_keys__(self: Any) -> list[str]:
        return ["N", "r2" if self.estimate.model.least_squares else "pseudo_r2"]
