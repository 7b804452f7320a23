"""The models behind the files of this folder that come with their numbers.

`python cases.py` saves each with the installed fastreg, unless a file of that format is there already.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import fastreg as fr

FOLDER = Path(__file__).parent
ROW = np.arange(60)
DATA = pd.DataFrame({"x": np.sin(ROW), "w": 1.5 + np.cos(2 * ROW), "unit": ROW // 4, "t": ROW % 4})
DATA["y"], DATA["treated"] = DATA["x"] + np.cos(ROW**2), (DATA["unit"] > 6) * 1
DATA["event"], DATA["count"] = (DATA["y"] > 0) * 1, ROW**2 % 7
DATA["firm"] = np.array(["F1", "F1 ", "F2"])[ROW % 3]
DATA["shop"] = np.where(ROW < 5, 100 + ROW, ROW % 6)
DATA["day"] = pd.date_range("2023-06-05", periods=4, tz="Europe/Paris")[DATA["t"]]
DATA["a"], DATA["b"], DATA["c"] = np.float32([DATA["w"] / 5, ROW / 150, 1 - DATA["w"] / 5 - ROW / 150])
DATA["dose"] = np.float32([0.1, 0.5, 0])[ROW % 3]

# The function, the formula and the keywords of each model, by the format of its file.
MODELS = {
    1: {
        "firth": ("logit", "event ~ x", {"weights": "w", "firth": True}),
        "singletons": ("ols", "y ~ x", {"absorb": "shop", "cluster": "t"}),
        "twins": ("ols", "y ~ x", {"absorb": "firm"}),
        "reference": ("ols", "y ~ C(t, ref=1):treated + C(t)", {"absorb": "unit"}),
        "zone": ("ols", "y ~ x + C(day)", {"cluster": "t"}),
        "shares": ("ols", "y ~ a + b + c", {}),
        "threshold": ("ols", "y ~ I(dose > 0.1)", {}),
        "doses": ("ols", "y ~ C(dose)", {}),
    },
    2: {
        "survey": ("logit", "event ~ x + C(day)", {"weights": "w"}),
        "reference": ("ols", "y ~ C(t, ref=1):treated + C(t) | unit", {"cluster": "unit"}),
        "confined": ("ols", "y ~ x + C(t)", {"cluster": "t"}),
        "effects": ("ols", "y ~ x | shop + t[w]", {}),
        "shares": ("ols", "y ~ a + b + c", {}),
        "negbin": ("negbin", "count ~ ns(x, df=2) + offset(log(w))", {}),
        "poisson": ("poisson", "count ~ x | t", {}),
        "instruments": ("iv", "y ~ x + [a ~ w + t]", {"vcov": "HC1"}),
        "multinomial": ("mlogit", "t ~ x", {}),
        "ordered": ("ologit", "t ~ x", {}),
        "batch": ("batch.ols", "y ~ x", {"by": "t"}),
        "ridge": ("ridge", "y ~ x + w", {"penalty": 0.1}),
    },
}
ACCUMULATED = "y ~ x + firm"


def numbers(fit):
    """Coefficients, their errors if there are any, and predictions."""
    parts = fit.params, getattr(fit, "bse", []), fit.predict(DATA[:12])
    return np.concatenate([np.ravel(part) for part in parts])


def save_all(version):
    """Write the files that are missing, and their numbers."""
    listed = FOLDER / "numbers.json"
    known = json.loads(listed.read_text()) if listed.exists() else {}
    for name, (function, formula, keywords) in MODELS[version].items():
        if not (path := FOLDER / f"format{version}-{name}.json").exists():
            module, _, function = function.rpartition(".")
            fit = getattr(getattr(fr, module) if module else fr, function)(formula, DATA, **keywords)
            fit.save(path)
            known[path.stem] = numbers(fit).tolist()
    if not (path := FOLDER / f"format{version}-labelled-accumulator.json").exists():
        total = fr.stream.Accumulator(ACCUMULATED).update(
            DATA.astype({"firm": "category"} if version > 1 else {})
        )
        total.save(path)
        known[path.stem] = numbers(total.fit()).tolist()
    listed.write_text(json.dumps(known) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    save_all(2 if hasattr(fr, "glm") else 1)
