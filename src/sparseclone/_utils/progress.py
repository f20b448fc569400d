"""The logger and the progress bars."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

logger = logging.getLogger("sparseclone")


def progress(items: Iterable[Any] | None = None, *, desc: str, total: int | None = None, unit: str = "it") -> Any:
    """Make a bar that shows in terminals and notebooks once the work has lasted two seconds."""
    from tqdm.auto import tqdm

    disable = False if "ipykernel" in sys.modules else None  # None: show in terminals only.
    return tqdm(items, desc=desc, total=total, unit=unit, delay=2, leave=False, disable=disable)


def counted(number: int, noun: str) -> str:
    """Write "1 clone" or "1,200 clones"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
