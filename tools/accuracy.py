"""Print the tables of docs/accuracy.md. Needs R and NIST's files: PYTHONPATH=tests python tools/accuracy.py"""

import subprocess
import tempfile

import numpy as np
import statsmodels.api as sm
from support import NIST_CEILINGS, digits, exact_ols, million_hard_rows, nist

import fastreg as fr

R_FIT = """
a <- commandArgs(TRUE); m <- matrix(readBin(a[1], "double", file.size(a[1]) / 8), ncol = as.integer(a[2]))
fit <- lm(m[, 1] ~ 0 + m[, -1]); cat(sprintf("%.17g", c(coef(fit), sqrt(diag(vcov(fit))))))
"""


def from_r(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    with tempfile.NamedTemporaryFile() as file:
        np.vstack([y, Z.T]).tofile(file.name)
        command = ["Rscript", "-e", R_FIT.strip().replace("\n", "; "), file.name, str(Z.shape[1] + 1)]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return np.array(printed.replace("NA", "nan").split(), float).reshape(2, -1)


def scores(X: np.ndarray, y: np.ndarray, intercept: bool, params: np.ndarray, bse: np.ndarray) -> list[str]:
    Z = np.column_stack([np.ones(len(y))] * intercept + [X])
    ours, peer = fr.ols(X, y, intercept=intercept), sm.OLS(y, Z).fit()
    return [
        "drops a column"
        if np.isnan(b).any()
        else f"{max(digits(b, params), 0):.1f} / {max(digits(s, bse), 0):.1f}"
        for b, s in [(ours.params, ours.bse), from_r(Z, y), (peer.params, peer.bse)]
    ]


print("| set | ceiling | fastreg | R `lm` | statsmodels |\n|---|---|---|---|---|")
for name, ceiling in NIST_CEILINGS.items():
    print("|", " | ".join([name, "{:.1f} / {:.1f}".format(*ceiling), *scores(*nist(name))]), "|")
print("\n| data | fastreg | R `lm` | statsmodels |\n|---|---|---|---|")
for kind in "timestamps", "degree-6 polynomial", "R² = 1 − 1e-12":
    X, y = million_hard_rows(kind)
    print("|", " | ".join([kind, *scores(X, y, True, *exact_ols(X, y)[:2])]), "|")
