"""Time the vector leaves beside the reference, FASTREG_ISA=blas, and print a Markdown table."""

import timeit
from functools import partial

import fastreg as fr
from fastreg.kernels.linalg import simd

from .jobs import Data, generate

SHAPES = [(100, 5), (10_000, 10), (1_000_000, 10), (200_000, 50), (30_000, 300)]
CASES = {"ols": ("ols", {}), "ols, HC3": ("ols", {"vcov": "HC3"}), "logit": ("logit", {})}
BUDGET = 0.1  # seconds of repeats for each time


def seconds(call, table):
    """The best time of a call under one table of leaves."""
    simd.select(table)
    first = timeit.timeit(call, number=1)
    return min(timeit.repeat(call, number=1, repeat=max(2, int(BUDGET / first))))


def main():
    fastest = simd.available()[0]
    print(f"| rows × columns | {' | '.join(CASES)} |\n|---{'|---' * len(CASES)}|")
    for n, p in SHAPES:
        data, gains = generate(Data(n, p, "logit")), []
        for model, options in CASES.values():
            call = partial(getattr(fr, model), data["X"], data["y"], **options)
            gains.append(f"{seconds(call, 'blas') / seconds(call, fastest):.1f}×")
        print(f"| {n:,} × {p} | {' | '.join(gains)} |")


if __name__ == "__main__":
    main()
