"""From a thermal sensor's values to 8-bit grey."""

import numpy as np

LIMITS = (0.5, 99.5)  # percentiles, so that a dead or hot pixel sets neither black nor white
MOST_FILLS = 4
FILL_SHARE = 0.0025  # of the pixels: a value that is rarer cannot be what moved a limit


def stretched(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Returns readings (H, W) as uint8 with the scene spread over 0 to 255, and whether a fill was left out."""
    finite = np.isfinite(values)
    if not finite.any():
        raise ValueError("none of its values is a number")
    low, high = np.percentile(values[finite], LIMITS)
    least, most = _plausible(values, finite)
    has_fill = bool(low < least or high > most)
    if has_fill:
        low, high = np.percentile(values[(values >= least) & (values <= most)], LIMITS)
    grey = np.nan_to_num((values - low) * 255 / (high - low or 1))
    return grey.clip(0, 255).round().astype(np.uint8), has_fill


def _plausible(values: np.ndarray, scene: np.ndarray) -> tuple[float, float]:
    """Returns the range that readings can have: within the scene's own span of the scene.

    Padding, masks and no-data marks are filled with one value, such as 0, -9999 or 65535, which
    stands alone at one end. Such values are set aside, with the pixels that resizing may have
    blended them into. Those that prove to be near the rest are taken back.
    """
    aside: list[float] = []
    while len(aside) < MOST_FILLS:
        rest = values[scene]
        ends = np.percentile(rest, LIMITS[0], method="lower"), np.percentile(rest, LIMITS[1], method="higher")
        levels = np.unique(rest)
        middle = np.median(levels)
        step = np.diff(levels).min(initial=np.inf)
        lone = [end for end in ends if _stands_alone(end, rest, max(step, abs(end - middle) / 2))]
        if not lone:
            break
        suspect = lone[np.abs(lone - middle).argmax()]
        without = scene & ~_grown(_grown(values == suspect))
        if not without.any():
            without = scene & (values != suspect)
        if not without.any() or not np.ptp(np.percentile(values[without], LIMITS)):
            break
        scene = without
        aside.append(suspect)
    low, high = np.percentile(values[scene], LIMITS)
    for value in sorted(aside, key=lambda value: max(low - value, value - high)):
        if 2 * low - high <= value <= 2 * high - low:
            low = min(low, value)
            high = max(high, value)
    return 2 * low - high, 2 * high - low


def _stands_alone(value: float, values: np.ndarray, reach: float) -> bool:
    """Says whether a value is common and far outnumbers those near it, as no reading of a noisy sensor does."""
    equal = np.count_nonzero(values == value)
    near = np.count_nonzero(np.abs(values - value) <= reach) - equal
    return bool(equal > FILL_SHARE * len(values) and equal > 3 * near)


def _grown(mask: np.ndarray) -> np.ndarray:
    """Returns the mask, one pixel larger on each side."""
    wide = np.pad(mask, 1)
    return mask | wide[2:, 1:-1] | wide[:-2, 1:-1] | wide[1:-1, 2:] | wide[1:-1, :-2]
