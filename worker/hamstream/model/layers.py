"""Tenants' layers: counts that are added to the shared ones for one tenant's mail.

All layers share one region of the table. Besides its tokens, a layer has label counts, which are
added to the model's: the number of labels of each class, then that of trusted labels.
"""

import numpy as np

from hamstream.model import slots
from hamstream.model.estimator import LabelCounts
from hamstream.model.settings import ModelSettings
from hamstream.model.slots import KEY_CELLS, PINNED, Cells, Keys, Region
from hamstream.model.table import Table
from hamstream.native.jit import kernel

# Label counts are stored as the counts of the tokens with the hashes 0 and 1, which are neighbours.
_LABEL_COUNT_ROWS = 2


class Layers:
    def __init__(self, table: Table, settings: ModelSettings) -> None:
        self.region = settings.layer_buckets.start, len(settings.layer_buckets)
        self._table = table

    def keys(self, hashes: Keys, tenant: int) -> Keys:
        return slots.owned_keys(hashes, np.uint64(tenant), self.region)

    def read_label_counts(self, tenants: Keys) -> tuple[LabelCounts, Keys]:
        """Return each tenant's label counts, and `tenants` with 0 for each that has no layer."""
        counts = np.zeros((len(tenants), _LABEL_COUNT_ROWS * self._table.classes), np.int64)
        return counts, _fill_label_counts(self._table.cells, self.region, tenants, counts)

    def add_label_counts(self, tenant: int, changes: list[int]) -> None:
        """Add `changes`, stopping at zero. A layer whose label counts are all zero is not read."""
        (counts,), _ = self.read_label_counts(np.array([tenant], np.uint64))
        rows = np.clip(counts + changes, 0, PINNED - 1).astype(np.uint32)
        rows = rows.reshape(_LABEL_COUNT_ROWS, -1)
        rows[:, 0] += np.uint32(PINNED * rows.any())
        self._table.put(self.keys(np.arange(_LABEL_COUNT_ROWS, dtype=np.uint64), tenant), rows)


@kernel
def _fill_label_counts(cells: Cells, region: Region, tenants: Keys, counts: LabelCounts) -> Keys:
    class_count, layers = cells.shape[1] - KEY_CELLS, np.zeros(len(tenants), np.uint64)
    for tenant in tenants:
        slots.prefetch_key(cells, slots.owned_key(np.uint64(0), tenant, region))
    for i, tenant in enumerate(tenants):
        for row in range(_LABEL_COUNT_ROWS if tenant else 0):
            slot = slots.find(cells, slots.owned_key(np.uint64(row), tenant, region))
            if not cells[slot, KEY_CELLS]:
                break
            layers[i] = tenant
            for c in range(class_count):
                counts[i, row * class_count + c] = cells[slot, KEY_CELLS + c] & (PINNED - 1)
    return layers
