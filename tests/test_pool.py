import math
from concurrent.futures import Future

import pytest

from blur3d.pool import Pool


class Eager:
    submitted = 0

    def submit(self, work, chunk):
        self.submitted += 1
        future = Future()
        future.set_result(work(chunk))
        return future


@pytest.mark.parametrize(("memory", "ahead"), [(math.inf, 16), (400, 16), (250, 2), (50, 1)])
def test_no_more_chunks_are_under_way_than_the_memory_holds(memory, ahead):
    executor = Eager()
    results = Pool(executor, lambda: 4, memory).in_order(str, range(40), bytes_each=100)
    seen = [(future.result(), executor.submitted - chunk) for chunk, future in results]
    assert [result for result, _ in seen] == list(map(str, range(40)))
    assert max(under_way for _, under_way in seen) == ahead
