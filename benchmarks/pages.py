"""Write the saved tables into the manual and the README, between `<!-- table NAME -->` and `<!-- end -->`."""

import re

import pandas as pd
from tables import FOLDER, read_rows, studies, tables_of

PAGE, README = FOLDER.parent / "docs" / "benchmarks.md", FOLDER.parent / "README.md"
#: Tables that the manual shows are committed. The others are not.
SHOWN, OUTPUT = FOLDER.parent / "docs" / "tables", FOLDER / "output"
MARKED = re.compile(r"(<!-- table (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
#: A smaller difference between two scores is not listed as a loss.
MARGIN = 0.02
#: The tables whose rows, side by side with a peer's, make up the headline on speed.
RACES = ("speed_sbmclone", "speed_methyltree", "speed_methscan", "speed_vireo")


def shows(table):
    return f"<!-- table {table.name} -->" in PAGE.read_text(encoding="utf-8")


def path_of(table):
    return (SHOWN if shows(table) else OUTPUT) / f"{table.name}.csv"


def saved(table):
    rows = read_rows(path_of(table))
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name=table.heading))


def markdown(frame):
    lines = [[frame.index.name, *frame.columns], ["---"] * (frame.shape[1] + 1), *frame.itertuples()]
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)


def origin(frame):
    return "commit " + " and ".join(frame["Commit"].unique())


def total(column):
    """Add up counts such as "3 of 5", and average scores."""
    if (counts := column.str.extract(r"^(\d+) of (\d+)$")).notna().all(axis=None):
        return "{} of {}".format(*counts.astype(int).sum())
    scores = pd.to_numeric(column, errors="coerce")
    return "" if column.name in ("Seeds", "Commit") or scores.isna().any() else f"{scores.mean():.3f}"


def section(study, table):
    """Return a table, and a note on where it comes from and what it lacks."""
    if (frame := saved(table)).empty:
        return f"This table has not been measured. `make bench STUDIES={study}` measures it."
    notes, hidden = [f"The study `{study}` measured this at {origin(frame)}."], ["Commit"]
    if frame["Seeds"].nunique() == 1:
        hidden.append("Seeds")
        notes.append(f"Seeds: {frame['Seeds'].iloc[0]}.")
    if missing := [row for row in table.rows if row not in frame.index]:
        notes.append(f"These rows have not been measured: {'; '.join(missing)}.")
    if table.total and not missing:
        frame.loc[table.total] = frame.apply(total)
    if table.unpinned:
        frame["Can be rerun"] = "no"
    return f"{markdown(frame.drop(columns=hidden))}\n\n{' '.join(notes)}"


def losses(tables):
    """List each row in which another method scores higher than we do."""
    rows = []
    for table in (table for table in tables if table.contest and shows(table)):
        ours, *others = table.contest
        frame = saved(table).reindex(columns=table.contest).apply(pd.to_numeric, errors="coerce")
        for row, scores in frame.iterrows():
            if (best := scores[others].max()) > scores[ours] + MARGIN:
                rows.append((row, f"{scores[ours]:.3f}", scores[others].idxmax(), f"{best:.3f}"))
    if not rows:
        return "No measured row shows such a loss."
    return markdown(pd.DataFrame(rows, columns=["Row", "sparseclone", "Better column", "Its score"]).set_index("Row"))


def races(tables):
    frames = [frame for name in RACES if not (frame := saved(tables[name])).empty]
    if not frames:
        return "The times beside other tools have not been measured."
    frame = pd.concat(frames).rename_axis("Job")
    shown = frame[["sparseclone (s)", "Peer", "Peer (s)", "Times faster"]]
    return f"{markdown(shown)}\n\nThese times were measured at {origin(frame)}."


def render():
    found = {name: (study, table) for study in studies() for name, table in tables_of(study).items()}
    tables = {name: table for name, (_, table) in found.items()}
    derived = {"losses": lambda: losses(tables.values()), "races": lambda: races(tables)}

    def fill(match):
        text = derived[match[2]]() if match[2] in derived else section(*found[match[2]])
        return f"{match[1]}\n{text}\n\n{match[3]}"

    for path in (PAGE, README):
        path.write_text(MARKED.sub(fill, path.read_text(encoding="utf-8")), encoding="utf-8")
    for table in tables.values():
        if table.draw and not (frame := saved(table)).empty:
            table.draw(frame).savefig(path_of(table).with_suffix(".png"), dpi=150)
