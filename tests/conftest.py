import importlib.util
import sys
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("agg")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the checkout. Tests that ask for it are skipped without it."""
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def sim(shared):
    """Simulators that are independent of ours."""
    spec = importlib.util.spec_from_file_location("sim", shared / "sketches" / "sim.py")
    module = importlib.util.module_from_spec(spec)
    exec(compile(Path(spec.origin).read_text(), spec.origin, "exec"), module.__dict__)
    return module


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
