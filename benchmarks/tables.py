"""What a study is made of. A study is a module in `studies/` with a list of tables called `TABLES`."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

FOLDER = Path(__file__).resolve().parent
#: Lower seeds were in view while the models were designed.
FIRST_SEED = 1000
NO_SEED = "none"


class Row:
    """A function, called as `measure(seed, *args, **options)`, that returns a value for each column."""

    def __init__(self, measure, *args, **options):
        self.measure = lambda seed: measure(seed, *args, **options)
        self.seeds = None

    def over(self, seeds):
        """Use this many seeds in place of the table's number. Zero is for fixed data, which are measured once."""
        self.seeds = seeds
        return self


@dataclass(frozen=True)
class Table:
    name: str
    rows: dict[str, Row]
    seeds: int = 10
    heading: str = "Data"
    #: A table that reports times or memory has the machine to itself.
    timed: bool = False
    #: Its data have no pinned address, so outsiders cannot rerun it.
    unpinned: bool = False
    #: Our column and then those of other methods, on a scale on which more is better.
    contest: tuple[str, ...] = ()
    #: The name of a last row that averages the scores and adds up the runs.
    total: str | None = None
    #: Makes a figure of the finished table.
    draw: Callable | None = None

    def n_seeds(self, row):
        return self.seeds if self.rows[row].seeds is None else self.rows[row].seeds


class Share(NamedTuple):
    """A count out of a total. Both are added up over the seeds."""

    count: int
    total: int


class Amount(float):
    """Seconds, GiB or a ratio, which is shown with two significant digits or as a whole number."""


def studies():
    return sorted(path.stem for path in (FOLDER / "studies").glob("*.py"))


def tables_of(study):
    return {table.name: table for table in importlib.import_module(f"studies.{study}").TABLES}


def summary(values):
    """Write what the seeds gave: the mean of scores, the range of whole numbers, or how often something held."""
    match first := values[0]:
        case Share():
            count, total = np.sum(values, axis=0)
            return f"{count / total:.0%} of {total:,}" if total else ""
        case bool() | np.bool_():
            return f"{sum(values)} of {len(values)}"
        case int() | np.integer():
            return f"{first:,}" if len(set(values)) == 1 else f"{min(values):,} to {max(values):,}"
        case Amount():
            mean = np.mean(values)
            return f"{mean:,.0f}" if mean >= 9.95 else f"{mean:#.2g}"
        case float() | np.floating():
            return f"{round(np.mean(values), 3) + 0:.3f}"
    return "; ".join(dict.fromkeys(values))


def summarise(runs):
    """Turn the results of a row's seeds into the text of its cells."""
    return {column: summary([run[column] for run in runs]) for column in runs[0]}


def seed_text(n_seeds):
    return {0: NO_SEED, 1: f"{FIRST_SEED}"}.get(n_seeds, f"{FIRST_SEED}–{FIRST_SEED + n_seeds - 1}")


def seed_count(text):
    return 0 if text == NO_SEED else int(text.split("–")[-1]) - FIRST_SEED + 1


def read_rows(path):
    """Return the cells of each row of a saved table."""
    if not path.exists():
        return {}
    return pd.read_csv(path, dtype=str, keep_default_na=False, index_col=0).to_dict("index")


def write_rows(path, table, rows):
    """Save the rows that the table still has, in its order. A table without rows has no file."""
    kept = {name: {key: text for key, text in rows[name].items() if text} for name in table.rows if name in rows}
    if not kept:
        return path.unlink(missing_ok=True)
    frame = pd.DataFrame(list(kept.values()), pd.Index(list(kept), name=table.heading))
    path.parent.mkdir(parents=True, exist_ok=True)
    frame[[*frame.columns.drop(["Seeds", "Commit"]), "Seeds", "Commit"]].to_csv(path)
