"""Groups a stream of mail into batches that are bounded in count and in bytes."""

from collections.abc import Callable, Iterable, Iterator

_BATCH_ITEMS = 500
_BATCH_BYTES = 1_800_000


def in_batches[T](
    items: Iterable[T], size: Callable[[T], int], max_bytes: int = _BATCH_BYTES
) -> Iterator[list[T]]:
    """Only an item that is alone in its batch may be larger than `max_bytes`."""
    batch: list[T] = []
    batch_bytes = 0
    for item in items:
        item_bytes = size(item)
        if batch and batch_bytes + item_bytes > max_bytes:
            yield batch
            batch, batch_bytes = [], 0
        batch.append(item)
        batch_bytes += item_bytes
        if len(batch) == _BATCH_ITEMS or batch_bytes >= max_bytes:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch
