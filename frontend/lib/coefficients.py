#!/usr/bin/env python3
"""Rewrites the constants and polynomials at the end of math.het. Needs mpmath.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which comes close to the minimax fit.
Coefficients are rounded one at a time, lowest first, and the rest are fitted again to absorb that rounding.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp

Real = Any
MARKER = "// coefficients.py writes everything below this line.\n"
BITS = {"f32": 24, "f64": 53}
NODES = 200
TABLE_WORDS = 20
STEPS_PER_LINE = 3


@dataclass(frozen=True)
class Series:
    """A polynomial for `function`. An error of e in it is a relative error of e * `weight` in the built-in."""

    name: str
    meaning: str
    degrees: dict[str, int]
    interval: tuple[float, float]
    function: Callable[[Real], Real]
    weight: Callable[[Real], Real]


def odd_series(name: str, degrees: dict[str, int], limit: float, function: Callable[[Real], Real]) -> Series:
    def ratio(z: Real) -> Real:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    meaning = f"({name}(s) - s) / s^3, where x = s^2"
    return Series(name, meaning, degrees, (0, limit**2), lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z))


def atanh_rest(z: Real) -> Real:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def log_erfc_series(degrees: dict[str, int], limit: float) -> Series:
    def erfc(x: Real) -> Real:
        return mp.erfc(1 + x)

    # The floor under the weight keeps the fit from straying where erfc is negligible.
    return Series(
        "log_erfc", "log(erfc(1 + x))", degrees, (0, limit - 1), lambda x: mp.log(erfc(x)), lambda x: erfc(x) + 1e-15
    )


def erfc_series(degrees: dict[str, int], pivot: float, limit: float) -> Series:
    def scaled(q: Real) -> Real:
        a = pivot * (1 + q) / (1 - q)
        return (1 + 2 * a) * mp.exp(a**2) * mp.erfc(a)

    meaning = f"(1 + 2a) e^(a^2) erfc(a) - 1, where x = (a - {pivot}) / (a + {pivot})"
    interval = (-1, (limit - pivot) / (limit + pivot))
    return Series("erfc", meaning, degrees, interval, lambda q: scaled(q) - 1, lambda q: 1 / scaled(q))


ALL_SERIES = [
    Series(
        "exp",
        "(e^x - 1 - x) / x^2",
        {"f32": 4, "f64": 10},
        (-0.347, 0.347),
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
    ),
    Series("exp2", "(2^x - 1) / x", {"f32": 5, "f64": 10}, (-0.5, 0.5), lambda x: (2**x - 1) / x, lambda x: x / 2**x),
    Series(
        "erf",
        "erf(s) / s - 1, where x = s^2",
        {"f32": 6, "f64": 11},
        (0, 1),
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
    ),
    log_erfc_series({"f32": 6}, 4),
    log_erfc_series({"f64": 17}, 6),
    erfc_series({"f32": 9}, 2, 10.2),
    erfc_series({"f64": 22}, 4, 27.3),
    Series(
        "log",
        "(log(1 + x) - x) / x^2",
        {"f32": 8},
        (-0.293, 0.415),
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / mp.log1p(x),
    ),
    Series("log", "(2 atanh(s) - 2s) / s^3, where x = s^2", {"f64": 6}, (0, 0.0295), atanh_rest, lambda z: z / 2),
    Series(
        "pow",
        "(2 atanh(s) - 2s - 2s^3 / 3) / s^5, where x = s^2",
        {"f32": 2, "f64": 6},
        (0, 0.0295),
        lambda z: (atanh_rest(z) - mp.mpf(2) / 3) / z,
        lambda z: z**2 / 2,
    ),
    odd_series("sin", {"f32": 2, "f64": 5}, 0.795, mp.sin),
    Series(
        "cos",
        "(cos(s) - 1) / s^2, where x = s^2",
        {"f32": 3, "f64": 6},
        (0, 0.795**2),
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
    ),
    odd_series("tan", {"f32": 6, "f64": 14}, 0.795, mp.tan),
    odd_series("asin", {"f32": 4, "f64": 11}, 0.5, mp.asin),
    odd_series("atan", {"f32": 7, "f64": 19}, 1, mp.atan),
]


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def literal(value: Real, kind: str) -> str:
    value = float(rounded(value, BITS[kind]))
    return repr(float(f"{value:.9g}") if kind == "f32" else value)


def fit(series: Series, kind: str) -> list[Real]:
    """The coefficients, lowest first. Prints the fit's worst error."""
    low, high = series.interval
    nodes = [low + (high - low) * (1 + mp.cospi((i + mp.mpf(0.5)) / NODES)) / 2 for i in range(NODES)]
    samples = [(x, series.function(x), series.weight(x)) for x in nodes]
    count = series.degrees[kind] + 1
    moments = [mp.fsum(w**2 * x**k for x, _, w in samples) for k in range(2 * count)]
    targets = [mp.fsum(w**2 * x**k * y for x, y, w in samples) for k in range(count)]
    fixed: list[Real] = []
    for first in range(count):
        free = range(first, count)
        matrix = mp.matrix([[moments[i + j] for j in free] for i in free])
        right = [targets[i] - mp.fdot(fixed, moments[i : i + first]) for i in free]
        fixed.append(rounded(mp.lu_solve(matrix, right)[0], BITS[kind]))
    worst = max(abs((mp.fsum(c * x**k for k, c in enumerate(fixed)) - y) * w) for x, y, w in samples)
    print(f"{series.name} {kind}: at most {float(worst * 2 ** BITS[kind]):.2g} units in the last place")
    return fixed


def polynomial(series: Series, kind: str) -> str:
    value, *steps = [literal(coefficient, kind) for coefficient in reversed(fit(series, kind))]
    lines = [f"/// {series.meaning}", f"fn {series.name}_series_{kind}(x: {kind}) -> {kind} {{"]
    for done, coefficient in enumerate(steps, 1):
        value = f"fma({value}, x, {coefficient})"
        if done < len(steps) and (len(steps) - done) % STEPS_PER_LINE == 0:
            lines.append(f"    let p = {value};")
            value = "p"
    return "\n".join([*lines, f"    return {value};", "}"])


def constants() -> str:
    half_pi, two_thirds = mp.pi / 2, mp.mpf(2) / 3
    untyped = {
        "LN_2": mp.ln2,
        "LOG2_E": 1 / mp.ln2,
        "HALF_PI": half_pi,
        "TWO_OVER_PI": 1 / half_pi,
        "TWO_THIRDS": two_thirds,
        "TWO_TO_MINUS_64": mp.ldexp(1, -64),
    }
    lines = [f"const {name} = {mp.nstr(value, 21)};" for name, value in untyped.items()]
    lines += [
        "",
        "// A tail is what rounding left out. These heads of ln(2) are short: times an exponent, they are exact.",
    ]
    for kind, exponent_bits in ("f32", 8), ("f64", 11):
        bits = BITS[kind]
        ln_2 = rounded(mp.ln2, bits - exponent_bits)
        half_pi_tail = half_pi - rounded(half_pi, bits)
        typed = {
            "LN_2": ln_2,
            "LN_2_TAIL": mp.ln2 - ln_2,
            "HALF_PI_TAIL": half_pi_tail,
            "HALF_PI_END": half_pi_tail - rounded(half_pi_tail, bits),
            "TWO_THIRDS_TAIL": two_thirds - rounded(two_thirds, bits),
        }
        lines += [f"const {name}_{kind.upper()}: {kind} = {literal(value, kind)};" for name, value in typed.items()]
    return "\n".join(lines)


def two_over_pi_table() -> str:
    with mp.workprec(64 * (TABLE_WORDS + 1)):
        words = [int(mp.ldexp(2 / mp.pi, 64 * i)) % 2**64 for i in range(TABLE_WORDS)]
    rows = textwrap.indent(textwrap.fill(" ".join(f"{word:#018x}," for word in words), 100), "    ")
    return f"/// 2/pi, with one word before the point.\nconst TWO_OVER_PI_BITS: u64[{TABLE_WORDS}] = [\n{rows}\n];"


def main() -> None:
    mp.mp.prec = 600
    path = Path(__file__).with_name("math.het")
    functions, _ = path.read_text().split(MARKER)
    polynomials = [polynomial(series, kind) for series in ALL_SERIES for kind in series.degrees]
    generated = "\n\n".join([constants(), two_over_pi_table(), *polynomials])
    path.write_text(f"{functions}{MARKER}\n{generated}\n")


if __name__ == "__main__":
    main()
