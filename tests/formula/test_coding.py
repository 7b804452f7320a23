"""Generated formulas: column spaces against formulaic, derivatives against differences."""

import json
import random

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from fastreg.data.reading import prepare
from fastreg.formula.encoding import spec_from_dict
from fastreg.formula.spec import override
from fastreg.kernels.data.designs import Design

rng = np.random.default_rng(1)
N = 480
cell = rng.permutation(N)
DATA = pd.DataFrame({name: rng.uniform(0.5, 3, N) for name in "yxzuv"}).assign(
    g=np.array(list("abc"), object)[cell % 3], h=np.where(cell // 3 % 2, "m", "f"), k=cell // 6 % 2 * 5
)
ATOMS = ["x", "g", "h", "C(k)", "np.log(z)", "I(u**2)", "poly(v, 2)"]


def generate(draw, atoms):
    def expression(depth):
        if not depth or draw.random() < 0.2:
            return draw.choice(atoms)
        operator = draw.choice("++**::/-" if depth == 1 else "++*:")
        left, right = expression(depth - 1), expression(depth - 1)
        return f"({left} + {right} - {right}:x)" if operator == "-" else f"({left} {operator} {right})"

    return draw.choice(["y ~ ", "y ~ ", "y ~ 0 + "]) + expression(draw.randint(1, 3))


def dense(spec, columns):
    return Design(spec.blocks(columns, N), N, intercept=spec.intercept).dense()


def imagined(entries, scenarios, width):
    matrices = np.zeros((scenarios, N, width + 1))
    for factors, codes, columns, first in entries:
        for s, row in enumerate(columns, first):
            matrices[s, np.arange(N), row[0 if codes is None else codes]] += np.prod(factors, axis=0)
    return matrices[..., :-1]


@pytest.mark.parametrize("seed", range(80))
def test_the_design_has_full_rank_and_spans_what_formulaic_spans(seed):
    formula = generate(random.Random(seed), ATOMS)
    ours, _ = fr.design_matrix(formula, DATA)
    theirs = formulaic.model_matrix(formula, DATA, output="numpy", ensure_full_rank=False).rhs
    ranks = [np.linalg.matrix_rank(m) for m in (ours, theirs, np.hstack([ours, theirs]))]
    assert ranks == [ours.shape[1]] * 3, formula


CURVED = ["x", "g", "h", "k", "C(k)", "poly(x, 3)", "poly(log(z), 2, raw=True)", "I(x / z)", "I(z**x)"]
CURVED += ["sqrt(x + k)", "exp(scale(x))", "I(abs(x - 2) * sin(z) - cos(x))", "log1p(x * z)", "I(x % 0.7)"]
CURVED += ["I(log2(x) + log10(z))", "I((g == 'b') * x)", "C(k > x)", "I(-center(z)**3)"]


@pytest.fixture(params=range(60))
def sample(request):
    return prepare(generate(random.Random(request.param), CURVED), DATA)


def test_derivatives_match_differences(sample):
    spec, columns = sample.spec, sample.columns
    for name in {"x", "z"} & spec.variables.keys():
        above, below = (dense(spec, {**columns, name: columns[name] + step}) for step in (1e-6, -1e-6))
        exact = imagined(spec.derivative(columns, N, name), 1, len(spec.names))[0]
        assert_allclose(exact, (above - below) / 2e-6, rtol=1e-5, atol=1e-6 * abs(above).max())


def test_scenarios_match_the_design_of_changed_data(sample):
    spec, columns = sample.spec, sample.columns
    for name, levels in spec.variables.items():
        values = levels or (1, 2)
        entries = spec.scenarios(columns, N, name, values)
        moved = np.isin(np.arange(len(spec.names)), np.concatenate([e.columns.ravel() for e in entries]))
        for value, matrix in zip(values, imagined(entries, len(values), len(moved)), strict=True):
            expected = dense(spec, override(columns, N, {name: value}))
            assert_allclose(np.where(moved, matrix, dense(spec, columns)), expected, rtol=1e-13)


def test_a_saved_spec_encodes_frames_and_single_rows_as_the_fit_did(sample):
    spec = spec_from_dict(json.loads(json.dumps(sample.spec.to_dict())))
    expected = dense(sample.spec, sample.columns)
    assert_array_equal(Design(*spec.encode(DATA[:3]), intercept=spec.intercept).dense(), expected[:3])
    assert_allclose(spec.encode_row(DATA.to_dict("records")[7]), expected[7], rtol=1e-11)
