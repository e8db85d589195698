from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import Histogram

from hamstream.ops.metrics import BatchHistogram


@given(st.lists(st.lists(st.integers(-4, 4))))
def test_a_batch_is_counted_as_its_values_one_by_one_would_be(batches):
    ours = BatchHistogram("h", "", (0, 2, 3))
    plain = Histogram("hamstream_h", "", buckets=(0, 2, 3), registry=None)
    for batch in batches:
        ours.observe_all(batch)
        for value in batch:
            plain.observe(value)
    assert ours.collect()[0].samples == plain.collect()[0].samples
