"""What formula text means, and what is refused."""

import random
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr

rng = np.random.default_rng(0)
N = 36
DATA = {name: rng.uniform(1, 3, N) for name in "yabc"} | {
    "g": np.tile(list("pqr"), 12),
    "h": np.repeat(list("uv"), 18),
}
a, b, c = (DATA[name] for name in "abc")


def names(formula, data=DATA):
    return fr.design_matrix(formula, data)[1]


# The right-hand columns are those of R's model.matrix, in its order.
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ 1", "Intercept"),
        ("a + b", "Intercept a b"),
        ("y ~ a*b", "Intercept a b a:b"),
        ("y ~ a:b + c", "Intercept c a:b"),
        ("y ~ a*b*c", "Intercept a b c a:b a:c b:c a:b:c"),
        ("y ~ (a + b + c)**2", "Intercept a b c a:b a:c b:c"),
        ("y ~ (a + b + c)^2 - a:c", "Intercept a b c a:b b:c"),
        ("y ~ (a + b)/c", "Intercept a b a:b:c"),
        ("y ~ a + a + a:a + b:a + a:b", "Intercept a a:b"),
        ("y ~ a - 1", "a"),
        ("y ~ -1 + a", "a"),
        ("y ~ 0 + a + 1", "Intercept a"),
        ("y ~ . - g - h", "Intercept a b c"),
        ("y ~ g", "Intercept g[q] g[r]"),
        ("y ~ 0 + g + h", "g[p] g[q] g[r] h[v]"),
        ("y ~ C(g, ref='q')", "Intercept g[p] g[r]"),
        ("y ~ g*a", "Intercept g[q] g[r] a g[q]:a g[r]:a"),
        ("y ~ g/a", "Intercept g[q] g[r] g[p]:a g[q]:a g[r]:a"),
        ("y ~ 0 + g + g:a", "g[p] g[q] g[r] g[p]:a g[q]:a g[r]:a"),
        ("y ~ g*h", "Intercept g[q] g[r] h[v] g[q]:h[v] g[r]:h[v]"),
        ("y ~ 0 + g:h", "g[p]:h[u] g[q]:h[u] g[r]:h[u] g[p]:h[v] g[q]:h[v] g[r]:h[v]"),
        ("y ~ poly(a,2)", "Intercept poly(a,2)[1] poly(a,2)[2]"),
        ("y ~\n a +\n\tb", "Intercept a b"),
    ],
)
def test_terms_expand_as_in_r(formula, expected):
    assert names(formula) == expected.split()


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(a**2)", a**2),
        ("I(a^2/100)", a**2 / 100),
        ("I(-a^2)", -(a**2)),
        ("I(2^-a)", 2**-a),
        ("I(a^b^c)", a**b**c),
        ("I(a - b - c)", a - b - c),
        ("I(a / b * c)", a / b * c),
        ("I(a > b)", a > b),
        ("I((a > 2) + (b > 2))", 1.0 * (a > 2) + (b > 2)),
        ("I(a > 2 & b <= 2)", (a > 2) & (b <= 2)),
        ("I(g == 'q')", DATA["g"] == "q"),
        ("I('q' != g)", DATA["g"] != "q"),
        ("np.log(a + 1e-3)", np.log(a + 1e-3)),
        ("sqrt(abs(log1p(a) - exp(b)))", np.sqrt(abs(np.log1p(a) - np.exp(b)))),
        ("center(a)", a - a.mean()),
        ("scale(log(a))", (np.log(a) - np.log(a).mean()) / np.log(a).std(ddof=1)),
        ("I(center(a)**2)", (a - a.mean()) ** 2),
    ],
)
def test_expressions_have_their_arithmetic_value(term, expected):
    matrix, found = fr.design_matrix(f"0 + {term}", DATA)
    assert found == [term]
    assert_allclose(matrix[:, 0], expected, rtol=1e-12, atol=1e-15)


def test_integers_do_not_overflow_or_truncate():
    x = np.array([100, -128, 127], np.int8)
    matrix, _ = fr.design_matrix("0 + I(x**3) + I(x + x) + I(x / 3) + abs(x) + I(x**-1)", {"x": x})
    x = x.astype(float)
    assert_allclose(matrix.T, [x**3, 2 * x, x / 3, abs(x), 1 / x])


def test_orthogonal_polynomials_are_those_of_r():
    matrix, _ = fr.design_matrix("0 + poly(x, 3)", {"x": 1e9 + np.arange(1, 6)})
    contrasts = np.array([[-2, -1, 0, 1, 2], [2, -1, -2, -1, 2], [-1, 2, 0, -2, 1]])  # as contr.poly(5)
    assert_allclose(matrix.T, contrasts / np.sqrt([[10], [14], [10]]), atol=1e-14)
    assert_allclose(fr.design_matrix("0 + poly(a, 3, raw=True)", DATA)[0].T, [a, a**2, a**3])


@pytest.mark.parametrize("name", ["年齢", "ｘ１", "Sepal.Length", "lambda", "class", "log", "C", "आय", "_1"])
def test_unusual_names_need_no_quotes(name):
    matrix, found = fr.design_matrix(f"0 + {name} + I({name}^2)", {name: a, "x1": b})
    assert found[0] == name
    assert_array_equal(matrix.T, [a, a * a])


@pytest.mark.parametrize("name", ["two words", "a+b", "2019", "x ~ y", "it's", "(", "."])
def test_any_other_name_works_in_backticks(name):
    matrix, found = fr.design_matrix(f"0 + `{name}` + log(`{name}`)", {name: a})
    assert found[0] == name
    assert_array_equal(matrix.T, [a, np.log(a)])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a**2", r"I\(a\*\*2\)"),
        ("y ~ log(a)^3", r"I\(log\(a\)\*\*3\)"),
        ("y ~ aa", "did you mean 'a'"),
        ("y ~ a - bb", "did you mean 'b'"),
        ("y ~ lg(a)", "did you mean 'log'"),
        ("y ~ as.factor(g)", r"C\(g\)"),
        ("y ~ a b", "backticks"),
        ("y ~ a | g", "takes no fixed effects"),
        ("y ~ 2*a", r"I\(\)"),
        ("y ~ y + a", "also on the right"),
        ("y + a ~ b", "one response"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ a ~ b", "a second ~ belongs to the instruments"),
        ("y ~ (a", r"expected '\)'"),
        ("y ~ `a", "never closed"),
        ("y ~ poly(a, 0)", "degree"),
        ("y ~ log(poly(a, 2))", "several columns"),
        ("y ~ C(g, ref='q') + C(g, ref='r'):a", "more than one ref"),
        ("", "expected a term"),
    ],
)
def test_mistakes_are_explained(formula, message):
    with pytest.raises(fr.FormulaError, match=message):
        names(formula)


def test_the_caret_stands_under_the_mistake_even_after_wide_characters():
    with pytest.raises(fr.FormulaError) as error:
        names("y ~ 年齢 + * b")
    assert str(error.value).splitlines()[1:] == ["    y ~ 年齢 + * b", "    " + " " * 11 + "^"]


@pytest.mark.parametrize("code", ["open('{}', 'w')", "I(__import__('os').mkdir('{}'))", "a.tofile('{}')"])
def test_text_is_never_run(code, tmp_path):
    with pytest.raises(fr.FormulaError):
        names("y ~ " + code.format(tmp_path / "ran"))
    assert not list(tmp_path.iterdir())


MANY = [f"v{j}" for j in range(40)]


@pytest.mark.parametrize(
    "formula",
    [
        "a + " * 30_000 + "a",
        "(" * 5000 + "a" + ")" * 5000,
        "log(" * 5000 + "a" + ")" * 5000,
        "I(" + "-" * 5000 + "a)",
        "I(a" + "^a" * 5000 + ")",
        "I(a" + "+a" * 5000 + ")",
        "*".join(MANY),
        ":".join(MANY),
        f"({'+'.join(MANY)})**40",
        "poly(a, 1000000000)",
        "poly(a, 30):poly(b, 30):poly(c, 30)",
    ],
    ids=lambda formula: formula[:12],
)
def test_formulas_beyond_the_limits_are_refused(formula):
    with pytest.raises((fr.FormulaError, fr.DataError), match=r"limit is|at most|from 1 to"):
        names(formula, DATA | dict.fromkeys(MANY, a))


@pytest.mark.parametrize("term", ["id", "C(number)", "C(i):C(j)", "C(i):C(j):C(k)"])
def test_an_identifier_as_a_factor_is_refused_before_memory_is_spent(term):
    number = np.arange(20_000)
    data = {"id": [f"u{i}" for i in number], "number": number, "i": number % 3000, "j": number % 2999}
    tracemalloc.start()
    with pytest.raises(fr.DataError, match="absorb="):
        names(term, data | {"k": number % 2998})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


WORDS = [
    *"yabgh+-*/:^()~.,=<>&|%01`'\" ",
    "**",
    "I(",
    "C(",
    "log(",
    "poly(",
    "center(",
    "scale(",
    "2",
    "ref=",
]
WORDS += ["'q'", "==", "raw=True", "1e999", "年", "\0", "[", "\n", "9" * 50]
SEEDS = ["y ~ a * g + I ( b ** 2 )", "log ( y ) ~ 0 + C ( g , ref = 'q' ) / poly ( a , 2 )"]
SEEDS += ["y ~ ( a + b + h ) ^ 2 - a : b", "~ scale ( a ) : I ( g == 'q' ) + C ( b > 2 ) + ."]


def test_damaged_formulas_give_a_design_or_a_formula_or_data_error():
    draw, accepted = random.Random(1), 0
    for _ in range(4000):
        words = draw.choice(SEEDS).split()
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(words))
            words[at : at + draw.randint(0, 2)] = draw.choices(WORDS, k=draw.randint(0, 2))
        try:
            matrix, found = fr.design_matrix(draw.choice(["", " "]).join(words), DATA)
        except (fr.FormulaError, fr.DataError):
            continue
        accepted += 1
        assert matrix.shape == (N, len(set(found)))
        assert np.isfinite(matrix).all()
    assert accepted > 100
