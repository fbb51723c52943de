import threading

import pytest

from blur3d import threads as pool
from blur3d.threads import own_cores, spread


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_jobs_that_spread_in_their_turn_come_back_in_order(threads):
    def row(number):
        return spread(lambda column: (number, column), range(7), threads)

    assert spread(row, range(9), threads) == [[(i, j) for j in range(7)] for i in range(9)]


def test_the_jobs_run_side_by_side():
    meeting = threading.Barrier(3, timeout=60)
    assert sorted(spread(lambda _: meeting.wait(), range(3), 3)) == [0, 1, 2]


@pytest.mark.parametrize("in_caller", [False, True])
def test_an_error_in_any_thread_is_raised(in_caller):
    meeting, caller = threading.Barrier(2, timeout=60), threading.current_thread()

    def work(_):
        meeting.wait()
        if (threading.current_thread() is caller) == in_caller:
            raise KeyError("ours")

    with pytest.raises(KeyError, match="ours"):
        spread(work, range(2), 2)


def test_jobs_share_the_cores_and_give_them_back(monkeypatch):
    monkeypatch.setattr(pool, "_cores", lambda _: 8)

    def shares(_):
        return own_cores(), spread(lambda _: own_cores(), range(3))

    assert spread(shares, range(2)) == [(4, [1, 1, 1])] * 2
    assert spread(shares, range(2), threads=1) == [(8, [2, 2, 2])] * 2
    assert own_cores() == 8
