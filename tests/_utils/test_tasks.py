import time

from distributed import Client

from sparseclone._utils.tasks import run_tasks

from ..helpers import ANY_PORT


def test_tasks_keep_their_order():
    def slow_first(item):
        time.sleep(0.05 * (item == 0))
        return -item

    with Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=ANY_PORT) as client:
        for options in ({}, {"threads": 3}, {"client": client}):
            assert run_tasks(slow_first, range(5), desc="", **options) == [0, -1, -2, -3, -4]
