"""Finds a poison record: one that kills the process that handles it.

Each commit stores the search beside the partition's offset, and a clean stop clears it. So a
process that finds one knows that the last one crashed. Each further crash narrows the search:

1. Handle small batches, and commit after each.
2. Handle the records of the batch that crashed singly. Before each, commit the search with its
   offset as the suspect.
3. Make a dead letter of a record that has been the suspect in MAX_ATTEMPTS crashes.

Only crashes in step 2 count against a record, so a random kill blames none.
"""

from dataclasses import dataclass, replace

MAX_ATTEMPTS = 3
SMALL_BATCH_RECORDS = 100
_SEARCHED_OFFSETS = 100_000  # more than a job finishes between two commits


@dataclass
class PoisonSearch:
    small_batches_until: int = 0
    singly_until: int = 0
    suspect: int = -1  # the offset that is being handled singly
    attempts: int = 0

    def resume(self, offset: int, end: int | None) -> PoisonSearch:
        """The search of a process that takes over at `offset`, after a crash during this one."""
        end = offset + _SEARCHED_OFFSETS if end is None else end
        search = replace(self, small_batches_until=min(offset + _SEARCHED_OFFSETS, end))
        if offset < self.small_batches_until and self.suspect < offset:
            # It crashed in a small batch, which came after any records that it handled singly.
            search.singly_until = min(max(offset, self.singly_until) + SMALL_BATCH_RECORDS, end)
        return search

    def is_poison(self, offset: int) -> bool:
        return offset == self.suspect and self.attempts >= MAX_ATTEMPTS

    def begin_attempt(self, offset: int) -> None:
        """Commit after this and before handling the record: a crash leaves no chance afterwards."""
        self.attempts = self.attempts + 1 if offset == self.suspect else 1
        self.suspect = offset

    def end_attempt(self) -> None:
        self.suspect, self.attempts = -1, 0
