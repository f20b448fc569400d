"""Run studies, save their tables, and write them into docs/benchmarks.md and README.md.

Tables that report times run first, one row at a time. Then the others share the cores, with one thread each. Every
row gets its first seed before any gets a second, and each result is saved as it comes.
"""

import argparse
import logging
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context

import pages
from tables import FIRST_SEED, FOLDER, read_rows, seed_count, seed_text, studies, summarise, tables_of, write_rows

THREADS = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("studies", nargs="*", default=["public"], metavar="STUDY", help="by default `public`; see --list")
    add("--rows", default="", metavar="PATTERN", help="run only the rows whose 'table: row' has this regex")
    add("--skip", metavar="PATTERN", help="leave out the rows whose 'table: row' has this regex")
    add("--seeds", type=int, metavar="N", help="seeds per untimed row; by default those that its table records")
    add("--minutes", type=float, help="aim at each row's full number of seeds, but start only first seeds after this")
    add("--limit", type=int, default=0, metavar="SECONDS", help="fail a row if one seed takes longer")
    add("--jobs", type=int, default=2, help="processes for the tables that report no times (default: 2)")
    add("--trial", action="store_true", help="print the results and change no file")
    add("--list", action="store_true", help="print the chosen rows and run nothing")
    add("--render", action="store_true", help="write the saved tables into the pages and run nothing")
    options = parser.parse_args()
    if unknown := set(options.studies) - {"public", *studies()}:
        parser.error(f"no study is called {', '.join(sorted(unknown))}; there are public, {', '.join(studies())}")
    if options.jobs < 1 or (options.seeds is not None and options.seeds < 1):
        parser.error("--seeds and --jobs must be at least 1")
    return options


def plan(options):
    """Return the number of seeds of each chosen study, table and row. `public` is what outsiders can rerun."""
    chosen = {}
    for study in studies():
        for table in tables_of(study).values():
            is_public = pages.shows(table) and not table.unpinned
            if study not in options.studies and not (is_public and "public" in options.studies):
                continue
            saved = read_rows(pages.path_of(table))
            for row in table.rows:
                title, n_seeds = f"{table.name}: {row}", table.n_seeds(row)
                if not re.search(options.rows, title) or (options.skip and re.search(options.skip, title)):
                    continue
                if n_seeds and options.seeds and not table.timed:
                    n_seeds = options.seeds
                elif row in saved and options.minutes is None:
                    n_seeds = seed_count(saved[row]["Seeds"])
                chosen[study, table.name, row] = n_seeds
    return chosen


def cpu_seconds():
    """Count this process and the children that it has waited for."""
    return sum(os.times()[:4])


def measure(key, index, deadline, limit):
    """Run one seed of one row in a worker. Returns its values and CPU seconds, or nothing after the deadline."""
    if index and time.time() > deadline:
        return None

    def stop(*_):
        raise TimeoutError(f"it took more than --limit {limit} seconds")

    logging.getLogger("sparseclone").setLevel(logging.ERROR)
    study, table, row = key
    start = cpu_seconds()
    signal.signal(signal.SIGALRM, stop)
    signal.alarm(limit)
    try:
        return tables_of(study)[table].rows[row].measure(FIRST_SEED + index), cpu_seconds() - start
    finally:
        signal.alarm(0)


def save(key, cells):
    """Replace a row. One that failed is removed, so that its old figures do not pass for new ones."""
    study, name, row = key
    table = tables_of(study)[name]
    rows = read_rows(path := pages.path_of(table)) | {row: cells}
    write_rows(path, table, {name: values for name, values in rows.items() if values})


def run(chosen, jobs, options, deadline, commit):
    """Measure these rows in new processes, and return those that failed."""
    turns = [(key, index) for key, n_seeds in chosen.items() for index in range(max(n_seeds, 1))]
    turns.sort(key=lambda turn: turn[1] / max(chosen[turn[0]], 1))
    results, failed = {key: {} for key in chosen}, {}
    pool = ProcessPoolExecutor(jobs, get_context("spawn"))
    try:
        futures = {pool.submit(measure, *turn, deadline, options.limit): turn for turn in turns}
        for future in as_completed(futures):
            key, index = futures[future]
            if key in failed:
                continue
            if error := future.exception():
                failed[key], cells = f"{type(error).__name__}: {error}", None
                print(f"FAILED {key[1]}: {key[2]}\n{error.__cause__ or error}", flush=True)
                for other in (other for other, turn in futures.items() if turn[0] == key):
                    other.cancel()
            elif future.result() is None:
                continue
            else:
                results[key][index], seconds = future.result()
                print(f"[{seconds:5.1f} CPU s] {key[1]}: {key[2]} {summarise([results[key][index]])}", flush=True)
                if not (done := next(at for at in range(len(turns) + 1) if at not in results[key])):
                    continue
                cells = summarise([results[key][at] for at in range(done)])
                cells |= {"Seeds": seed_text(min(done, chosen[key])), "Commit": commit}
            if not options.trial:
                save(key, cells)
    finally:
        pool.shutdown(cancel_futures=True)
    return failed


def current_commit():
    def git(*words):
        return subprocess.run(["git", *words], cwd=FOLDER.parent, capture_output=True, text=True, check=True).stdout

    edited = git("status", "--porcelain", "src", "benchmarks")
    return git("rev-parse", "--short", "HEAD").strip() + (" with edits" if edited else "")


def main():
    options = arguments()
    if options.render:
        return pages.render()
    if not (chosen := plan(options)):
        return "No row matches."
    if options.list:
        return print(*(f"{study}\t{table}: {row}\t{n} seeds" for (study, table, row), n in chosen.items()), sep="\n")
    deadline = float("inf") if options.minutes is None else time.time() + 60 * options.minutes
    timed = {key: n_seeds for key, n_seeds in chosen.items() if tables_of(key[0])[key[1]].timed}
    commit = current_commit()
    try:
        failed = run(timed, 1, options, deadline, commit)
        os.environ.update(dict.fromkeys(THREADS, "1"))
        failed |= run(
            {key: n for key, n in chosen.items() if key not in timed}, options.jobs, options, deadline, commit
        )
    finally:
        if not options.trial:
            pages.render()
    lines = [f"{study}, {table}: {row}: {reason}" for (study, table, row), reason in failed.items()]
    return "\n".join(["These rows could not be measured:", *lines]) if failed else None


if __name__ == "__main__":
    sys.exit(main())
