"""Copying a folder mixes the parts of its exports. Their rows sort them out again."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ltvtool.ingest.overlap.deliveries import DAY, Delivery
from ltvtool.ingest.overlap.exports import Export, Repeats, form
from ltvtool.ingest.overlap.order import by_reach

_FILES_AT_ONCE = 2_000  # Affinity takes room for every two of them.


def sorted_out(
    arrival: list[Export], deliveries: Sequence[Delivery], repeats: Repeats
) -> list[Export]:
    """Files that were written back to back, put together as exports, oldest first."""
    by_form = defaultdict(list)
    for file in arrival:
        by_form[form(file.times.whole)].append(file)
    by_first_part = {
        group.parts[0]: group
        for files in by_form.values()
        for batch in _batches(files)
        for group in _clustered(batch, repeats)
    }
    found = [by_first_part[it.parts[0]] for it in arrival if it.parts[0] in by_first_part]
    return [found[n] for n in by_reach([[deliveries[at] for at in it.parts] for it in found])]


def _batches(files: list[Export]) -> Iterable[list[Export]]:
    """By the day on which files start, as affinity errs on an export that it sees only half."""
    days = [it.times.whole.first // DAY for it in files]
    batch_of, batch, size = {}, 0, 0
    for day, count in sorted(Counter(days).items()):
        if size + count > _FILES_AT_ONCE:
            batch, size = batch + 1, 0
        batch_of[day], size = batch, size + count
    batches = defaultdict(list)
    for day, file in zip(days, files, strict=True):
        batches[batch_of[day]].append(file)
    return batches.values()


def _clustered(files: list[Export], repeats: Repeats) -> list[Export]:
    """Affinity goes by a sample, so files that turn out to repeat each other stay apart."""
    if not 1 < len(files) <= _FILES_AT_ONCE:
        return files
    from ltvtool.ingest.overlap.affinity import Affinity  # scipy is slow to load.

    def join(head: int, more: int) -> bool:
        group, new = files[head], files[more]
        if is_part := group.may_go_on_with(new) and not group.is_repeated_by(new, repeats):
            group.add(new)
        return is_part

    affinity = Affinity(files)
    return [files[head] for head in sorted({*affinity.clusters(affinity.likely_pairs(), join)})]
