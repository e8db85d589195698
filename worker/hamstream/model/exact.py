"""Logarithm and exponential from + - * / alone, which give the same bits on every CPU.

The C library's do not, and a last bit that differs can round a label's weight the other way.
"""

import math

from hamstream.native.jit import kernel

LN2 = 0.6931471805599453
SQRT_HALF = 0.7071067811865476


@kernel
def log(x: float) -> float:
    mantissa, exponent = math.frexp(x)
    if mantissa < SQRT_HALF:
        mantissa, exponent = 2 * mantissa, exponent - 1
    z = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for n in range(19, 0, -2):
        series = series * z * z + 1 / n
    return 2 * z * series + exponent * LN2


@kernel
def exp(x: float) -> float:
    x = min(max(x, -700.0), 700.0)
    exponent = int(x / LN2)
    rest, series = x - exponent * LN2, 1.0
    for n in range(17, 0, -1):
        series = 1 + series * rest / n
    return math.ldexp(series, exponent)
