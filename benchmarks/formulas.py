"""Time formula functions beside fixest, on data of the same design, and print a Markdown table.

python -m benchmarks.formulas [the Rscript that has fixest]
"""

import subprocess
import sys
import timeit
from functools import partial

import numpy as np
import pandas as pd

import fastreg as fr

ROWS = 1_000_000
# Our term, and fixest's.
TERMS = {
    "bs(x, df=5)": "bs(x, df=5)",
    "ns(x, df=4)": "ns(x, df=4)",
    "i(t, w, ref=1)": "i(t, w, ref=1)",
    "C(g, Sum)": "g",
    "lag(x) + lag(x, 2)": "l(x, 1:2)",
}
FIXEST = f"""
suppressMessages({{library(fixest); library(splines)}}); setFixest_nthreads(0); setFixest_notes(FALSE)
n <- {ROWS}; row <- sample(n) - 1
d <- data.frame(y = rnorm(n), x = rnorm(n), u = row %/% 10, t = row %% 10, w = runif(n) < 0.5,
                g = C(factor(sample(20, n, TRUE)), contr.sum))
for (term in commandArgs(TRUE)) {{
  fit <- function() feols(reformulate(term, "y"), d, "iid", panel.id = if (startsWith(term, "l(")) ~ u + t)
  cat(min(replicate(2, system.time(fit())[3])), "")
}}
"""


def main():
    rng = np.random.default_rng(0)
    unit, time = np.divmod(rng.permutation(ROWS), 10)
    y, x = rng.normal(size=(2, ROWS))
    data = pd.DataFrame({"y": y, "x": x, "u": unit, "t": time, "w": rng.random(ROWS) < 0.5})
    data["g"] = pd.Categorical(rng.integers(0, 20, ROWS))
    command = [[*sys.argv[1:], "Rscript"][0], "-", *TERMS.values()]
    peer = subprocess.run(command, input=FIXEST, text=True, stdout=subprocess.PIPE, check=True).stdout
    print("| term | fastreg | fixest | ratio |\n|---|---|---|---|")
    for term, theirs in zip(TERMS, map(float, peer.split()), strict=True):
        panel = {"unit": "u", "time": "t"} if "lag" in term else {}
        ours = min(timeit.repeat(partial(fr.ols, f"y ~ {term}", data, **panel), number=1, repeat=3))
        print(f"| `{term}` | {1e3 * ours:.0f} ms | {1e3 * theirs:.0f} ms | {theirs / ours:.0f}× |")


if __name__ == "__main__":
    main()
