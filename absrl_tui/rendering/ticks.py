"""Tick positions and limits at round numbers, for chart axes and maze rulers."""

import math

import numpy as np

LIMIT_MANTISSAS = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)
SPACING_MANTISSAS = (1, 2, 5, 10)


def round_up_axis_limit(value: float) -> float:
    """Round `value` up to a round number, or return 1 if it is not positive.

    This keeps an axis limit constant over many frames while its data grows.
    """
    return _round_up_mantissa(value, LIMIT_MANTISSAS) if value > 0 else 1.0


def _round_up_mantissa(value: float, mantissas: tuple[float, ...]) -> float:
    """Return the smallest product of a mantissa and a power of ten that is at least `value`."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(mantissa * power for mantissa in mantissas if mantissa * power >= value)


def compute_ticks(
    low: float, high: float, max_intervals: float, integers_only: bool = False
) -> list[float]:
    """Return evenly spaced round numbers in [low, high], with at most `max_intervals` gaps."""
    if not low < high or max_intervals < 1:
        return []
    spacing = _round_up_mantissa((high - low) / max_intervals, SPACING_MANTISSAS)
    spacing = max(spacing, integers_only)
    first, last = math.ceil(low / spacing - 1e-9), math.floor(high / spacing + 1e-9)
    return (np.arange(first, last + 1) * spacing).tolist()


def compute_log_ticks(low: float, high: float, max_intervals: float) -> list[float]:
    """Return powers of ten in [low, high], and three times each if `max_intervals` allows."""
    log_low, log_high = math.log10(low), math.log10(high)
    if max_intervals >= 2 * (log_high - log_low):
        exponents = range(math.floor(log_low), math.ceil(log_high) + 1)
        ticks = (mantissa * 10.0**exponent for exponent in exponents for mantissa in (1, 3))
        return [tick for tick in ticks if low <= tick <= high]
    tick_exponents = compute_ticks(log_low, log_high, max_intervals, integers_only=True)
    return [10.0**exponent for exponent in tick_exponents]
