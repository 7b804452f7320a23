"""The clause of a formula that names endogenous terms and their instruments."""

import numpy as np
import pytest

import fastreg as fr
from fastreg.data.reading import prepare
from fastreg.formula.encoding import spec_from_dict

DATA = {name: np.arange(6.0) ** power for power, name in enumerate(["y", "x", "p", "z"], 1)}
DATA |= {"g": list("aabbcc"), "h": list("uvwuvw")}


def joint(formula):
    return prepare(formula, DATA, instrumented=True).spec


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ exp(x) + x:g + [p ~ z + h]",
        "y ~ [p ~ z + h] + x:g + exp(x)",
        "y ~ exp(x) + [p ~ z + h + exp(x)] + x:g",
        "y ~ x:g + exp(x) | p ~ z + h",
    ],
)
def test_the_spellings_give_one_design(formula):
    spec, exogenous = joint(formula), ("Intercept", "exp(x)", "x:g[a]", "x:g[b]", "x:g[c]")
    assert (spec.names, spec.instrumented) == ((*exogenous, "z", "h[v]", "h[w]", "p"), (3, 1))
    assert spec.structural.names == spec_from_dict(spec.structural.to_dict()).names == (*exogenous, "p")
    assert list(spec.structural.variables) == ["x", "g", "p"]


def test_without_an_intercept_both_sides_keep_every_level():
    assert joint("y ~ 0 + [g ~ h]").instrumented == (3, 3)


def test_a_dot_stands_for_neither_side():
    assert joint("y ~ . - g - h + [p ~ z]").names == ("Intercept", "x", "z", "p")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + p", "names no instruments"),
        ("y ~ x*p + [p ~ z]", "'p' is both endogenous and an exogenous regressor"),
        ("y ~ x + [p ~ p + z]", "'p' is both endogenous and an instrument"),
        ("y ~ x + [p ~ x]", "an instrument must be left out"),
        ("y ~ [p ~ z] + [x ~ h]", "all the endogenous terms together"),
        ("y ~ x:[p ~ z]", "a term of their own"),
        ("y ~ x + [p ~ z", "never closed"),
        ("y ~ x + p ~ z", "a second ~"),
        ("y ~ x + [p ~ z - 1]", "no 0 or 1"),
        ("y ~ x + [p ~ ]", "expected a term"),
        ("y ~ x | p ~ z | g", "fixed effects come before"),
        ("y ~ x + [p ~ y]", "also on the right"),
    ],
)
def test_a_wrong_clause_is_explained(formula, message):
    with pytest.raises(fr.FormulaError, match=message):
        joint(formula)


def test_other_models_refuse_instruments():
    with pytest.raises(fr.FormulaError, match=r"use fastreg\.iv"):
        fr.ols("y ~ x + [p ~ z]", DATA)
