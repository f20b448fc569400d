"""Check the arguments that many functions share."""

import numpy as np


def check_whole(*, least: int = 1, most: int | None = None, **values: int | None) -> None:
    """Refuse arguments that are neither `None` nor whole numbers from ``least`` to ``most``."""
    for name, value in values.items():
        if value is not None and (not isinstance(value, int | np.integer) or value < least):
            raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")
        if value is not None and most is not None and value > most:
            raise ValueError(f"{name}={value} is above the limit of {most:,}.")


def check_share(**values: float) -> None:
    """Refuse arguments outside 0 to 1."""
    for name, value in values.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} must lie between 0 and 1; got {value!r}.")
