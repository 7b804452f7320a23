"""Print src/linalg/simd/coefficients.h: the approximations behind the vector link functions."""

from collections.abc import Callable

import mpmath as mp

mp.mp.dps = 250


def fit(
    function: Callable[[mp.mpf], mp.mpf], nodes: list[mp.mpf], top: int, bottom: int
) -> tuple[list[mp.mpf], list[mp.mpf]]:
    """P/Q of the given degrees, by least squares on the relative error (Sanathanan-Koerner)."""
    values = [function(x) for x in nodes]
    denominator = [mp.mpf(1)]
    for _ in range(8 if bottom else 1):
        rows, right = [], []
        for x, value in zip(nodes, values, strict=True):
            weight = 1 / (value * evaluate(denominator, x))
            rows.append([weight * x**i for i in range(top + 1)])
            rows[-1] += [-weight * value * x**i for i in range(1, bottom + 1)]
            right.append(weight * value)
        scale = mp.diag([1 / max(abs(row[j]) for row in rows) for j in range(len(rows[0]))])
        found = list(scale * mp.lu_solve(mp.matrix(rows) * scale, mp.matrix(right)))
        numerator, denominator = found[: top + 1], [mp.mpf(1), *found[top + 1 :]]
    worst = max(
        abs(evaluate(numerator, x) / evaluate(denominator, x) / value - 1)
        for x, value in zip(nodes, values, strict=True)
    )
    assert worst < 6e-17, worst
    return numerator, denominator


def evaluate(coefficients: list[mp.mpf], x: mp.mpf) -> mp.mpf:
    return mp.fsum(c * x**i for i, c in enumerate(coefficients))


def chebyshev(low: float, high: float, count: int = 100) -> list[mp.mpf]:
    return [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / (2 * count)) ** 2 for i in range(count)]


def show(comment: str, name: str, coefficients: list[mp.mpf]) -> None:
    print(f"\n/* {comment} */\nstatic const double {name}[] = {{")
    for start in range(0, len(coefficients), 4):
        print("    " + " ".join(f"{float(c)!r}," for c in coefficients[start : start + 4]))
    print("};")


def main() -> None:
    print("/* Written by tools/coefficients.py. Constant terms come first. */")
    show("exp(r), |r| <= log(2)/2", "EXP", fit(mp.exp, chebyshev(-0.3466, 0.3466), 11, 0)[0])
    atanh = fit(lambda v: 2 * mp.atanh(mp.sqrt(v)) / mp.sqrt(v), chebyshev(0, 0.1112), 10, 0)
    show("2 atanh(s)/s as a polynomial in s*s, |s| <= 1/3", "ATANH", atanh[0])
    nodes = [4 * t / (1 - t) for t in chebyshev(0, 1)]
    top, bottom = fit(lambda a: mp.npdf(a) / mp.ncdf(-a) - a, nodes, 10, 11)
    show("phi(a)/Phi(-a) - a, a >= 0: the numerator", "MILLS_TOP", top)
    show("and the denominator", "MILLS_BOTTOM", bottom)


if __name__ == "__main__":
    main()
