"""Elementary functions and activations on vectors, accurate to float32 precision."""

from collections.abc import Callable
from math import factorial, log, pi

from archsweep.engine.native.jit.values import (
    FLOAT_VECTOR,
    INT_VECTOR,
    LANES,
    Operand,
    Value,
    maximum,
    minimum,
    shuffle_lanes,
    to_value,
    where,
)

_ROUNDING_BIAS = 1.5 * 2**23  # adding it rounds a float to an integer, in the lowest mantissa bits
_EXPONENT_BIAS = 127
_LN2_HIGH = 0.693359375  # has so few significant bits that its multiples are exact
_TANH_NUMERATOR = [1, 0.133839805, 0.00349899632, 2.06612667e-05, 1.34198278e-08]
_TANH_DENOMINATOR = [1, 0.46717302, 0.0258902073, 0.000329103878, 7.80473174e-07]
# Formula 26.2.17 of Abramowitz and Stegun.
_NORMAL_TAIL_SERIES = [0, 0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429]


def _evaluate_polynomial(x: Value, coefficients: list[float]) -> Value:
    """Apply Horner's method to `coefficients`, which start with the constant term."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def _decompose_exp(x: Value) -> tuple[Value, Value]:
    """Return a power of two and a fraction, such that exp(`x`) = power * (1 + fraction)."""
    x = minimum(maximum(x, -88.0), 88.0)
    biased_exponent = x * (1 / log(2)) + (_ROUNDING_BIAS + _EXPONENT_BIAS)
    exponent = biased_exponent - (_ROUNDING_BIAS + _EXPONENT_BIAS)
    remainder = x - exponent * _LN2_HIGH - exponent * (log(2) - _LN2_HIGH)
    fraction = remainder * _evaluate_polynomial(remainder, [1 / factorial(n) for n in range(1, 8)])
    return (biased_exponent.bitcast(INT_VECTOR) << 23).bitcast(FLOAT_VECTOR), fraction


def exp(x: Value) -> Value:
    """Return e ** `x`, with `x` clipped to [-88, 88]."""
    power, fraction = _decompose_exp(x)
    return power * fraction + power


def expm1(x: Value) -> Value:
    """Return e ** `x` - 1, accurately also near zero."""
    power, fraction = _decompose_exp(x)
    return power * fraction + (power - 1)


def log1p(x: Value) -> Value:
    """Return ln(1 + `x`), for `x` in [0, 1]."""
    ratio = x / (x + 2)
    return ratio * _evaluate_polynomial(ratio * ratio, [2 / n for n in range(1, 17, 2)])


def ln(x: Value) -> Value:
    """Return the natural logarithm, for `x` >= 1."""
    bits = x.bitcast(INT_VECTOR)
    exponent_bits = (bits >> 23) + to_value(_ROUNDING_BIAS).bitcast(INT_VECTOR)
    exponent = exponent_bits.bitcast(FLOAT_VECTOR) - (_ROUNDING_BIAS + _EXPONENT_BIAS)
    mantissa = ((bits & (2**23 - 1)) + (_EXPONENT_BIAS << 23)).bitcast(FLOAT_VECTOR)
    return exponent * log(2) + log1p(mantissa - 1) + (x - x)  # the last term propagates a NaN


def absolute(x: Value) -> Value:
    """Return `x` with its sign bit cleared."""
    return (x.bitcast(INT_VECTOR) & (2**31 - 1)).bitcast(FLOAT_VECTOR)


def tanh(x: Value) -> Value:
    """Return tanh(`x`) by a minimax fit with relative error 2e-8. It saturates beyond [-9, 9]."""
    x = minimum(maximum(x, -9.0), 9.0)
    numerator = _evaluate_polynomial(x * x, _TANH_NUMERATOR)
    denominator = _evaluate_polynomial(x * x, _TANH_DENOMINATOR)
    return minimum(maximum(x * numerator / denominator, -1.0), 1.0)


def sigmoid(x: Value) -> Value:
    """Return the logistic function of `x`."""
    return 1 / (1 + exp(0 - x))


def reduce_lanes(combine: Callable[[Value, Value], Value], x: Value) -> Value:
    """Reduce the lanes of `x` with `combine`, and return the result in every lane."""
    for distance in (2**n for n in range(LANES.bit_length() - 1)):
        x = combine(x, shuffle_lanes(x, x, [lane ^ distance for lane in range(LANES)]))
    return x


def apply_activation(name: str, x: Value) -> tuple[Value, Operand]:
    """Return the Keras activation `name` of `x` and its derivative. ReLU is fused into `matmul`."""
    match name:
        case "tanh":
            y = tanh(x)
            return y, 1 - y * y
        case "sigmoid":
            y = sigmoid(x)
            return y, y * (1 - y)
        case "elu":
            negative_branch = expm1(x)
            return where(x > 0, x, negative_branch), where(x > 0, 1.0, negative_branch + 1)
        case "silu":
            gate = sigmoid(x)
            return x * gate, gate * (1 + x * (1 - gate))
        case "gelu":
            density = exp(-0.5 * x * x) * (2 * pi) ** -0.5
            series_argument = 1 / (1 + 0.2316419 * absolute(x))
            tail = density * _evaluate_polynomial(series_argument, _NORMAL_TAIL_SERIES)
            gate = where(x > 0, 1 - tail, tail)
            return x * gate, gate + x * density
    raise ValueError(f"the native engine does not support activation={name!r}")
