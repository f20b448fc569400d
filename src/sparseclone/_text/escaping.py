"""Keep users' names as text in the tables that we write."""

import re

import pandas as pd

_ACTIVE = r"'*[=+\-@#]"


def as_text(name: object) -> str:
    """Keep a name on one line, and put an apostrophe before one that would be taken for a formula or a comment."""
    text = re.sub(r"[\r\n]", " ", str(name))
    return "'" + text if re.match(_ACTIVE, text) else text


def from_text(text: str) -> str:
    """Remove the apostrophe that `as_text` added."""
    return text[1:] if re.match("'" + _ACTIVE, text) else text


def table_as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Apply `as_text` to a table's names and texts."""
    texts = {
        column: table[column].astype(object).map(as_text, na_action="ignore")
        for column in table.select_dtypes(exclude=["number", "bool"])
    }
    return table.assign(**texts).rename(index=as_text, columns=as_text)
