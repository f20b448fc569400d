"""Run the named studies, or all of them, each in a process of its own: `make bench STUDIES="snv_speed joint"`."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
STUDIES = sorted(path.stem for path in FOLDER.glob("*.py") if "\ndef main(" in path.read_text() and path.stem != "run")
RUN = """
import sys, common, {0}
try:
    {0}.main()
except common.MissingReferenceError as error:
    print("{0}: the rest is skipped, as it", error)
"""

if __name__ == "__main__":
    chosen = sys.argv[1:] or STUDIES
    if unknown := set(chosen) - set(STUDIES):
        sys.exit(f"No study is called {sorted(unknown)}; there are {STUDIES}.")
    failed = [
        name for name in chosen if subprocess.run([sys.executable, "-c", RUN.format(name)], cwd=FOLDER).returncode
    ]
    sys.exit(f"These studies failed: {failed}" if failed else 0)
