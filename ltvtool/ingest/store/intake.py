"""One update's plan: which files are read, under which entry, and what the manifest then says."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from ltvtool.activity import Needs
from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.checks import whole_log as checks
from ltvtool.ingest.files.sources import Source, find_sources
from ltvtool.ingest.overlap.deliveries import DAY, joined
from ltvtool.ingest.overlap.survey import FILE_EVENT
from ltvtool.ingest.personal import PERSONAL
from ltvtool.ingest.reader import engine_for
from ltvtool.ingest.rows.logs import Log
from ltvtool.ingest.rows.spellings import are_split_by_event
from ltvtool.ingest.store import settings
from ltvtool.ingest.store.audits import Audits
from ltvtool.ingest.store.contents import Contents
from ltvtool.ingest.store.folder import Folder
from ltvtool.ingest.store.forgetting import (
    PathMask,
    hidden_tests,
    ids_to_forget,
    is_forgotten,
    with_more,
)
from ltvtool.ingest.store.format_1 import migrated
from ltvtool.ingest.store.manifest import Entry, Manifest, Seen, damaged, read_manifest
from ltvtool.ingest.store.specimens import keep_specimens, load_specimens
from ltvtool.ingest.store.staging import PART_ROWS, Staged, fingerprint, stage
from ltvtool.ingest.store.users import USER, stored_users
from ltvtool.options.store import StoreOptions
from ltvtool.progress import track
from ltvtool.threads import available_threads, in_threads
from ltvtool.wording import counted

NEW, CHANGED, UNCHANGED, COPY = "new", "changed", "unchanged", "copy"
PRUNED, MENDED = "pruned", "mended"

_OF_ALL_MONEY = ("currencies", "priced", "turnover")
_PIECE_ROWS = 10 * PART_ROWS  # Of a file that a cluster shares out.


class Intake:
    def __init__(self, folder: Folder, given: StoreOptions) -> None:
        self._folder, self._given = folder, given
        store, saved = folder.store, read_manifest(folder.store)
        self.manifest = manifest = (
            migrated(folder, saved) if saved["format_version"] == 1 else Manifest.of(store, saved)
        )
        self._is_new = not manifest.updates
        if self._is_new:
            manifest.settings, manifest.date_columns = given.reading.remembered(), [*given.date_col]
        elif not {*given.date_col} <= {*manifest.date_columns}:
            raise UsageError(f"{store} was not built with this --date-col.", "Use a new store.")
        if given.forget:
            manifest.forgotten = with_more(manifest.forgotten, ids_to_forget(given.forget))
        self._contents, self._audits = Contents(folder, manifest), Audits(folder, manifest)
        self.outcomes, self.audit, self.changes = Counter[str](), Audit(), self._contents.changes
        self.options = settings.for_update(store, manifest.settings, given.reading, self._hidden())
        self._needs = Needs(dates=tuple(manifest.date_columns))
        self._digests = {entry.sha256: number for number, entry in manifest.entries.items()}
        self._to_read: dict[int, Source] = {}
        self._sources: dict[int, Source] = {}  # For the entries whose content was named now.
        self._masked = PathMask({})
        self.doubts: list[str] = []

    def take(self, sources: Sequence[Source]) -> None:
        manifest, contents = self.manifest, self._contents
        manifest.updates += 1
        self._mask_paths(sources)
        digests = self._fingerprints(sources)
        paths = [self._recognise(source, digests.get(source.name)) for source in sources]
        fresh = set(self._to_read)
        pruned = manifest.entries.keys() - self._sources.keys() if self._given.prune else set()
        self._mend(pruned)
        if self._given.prune:
            self._prune(pruned, paths)
        is_split = are_split_by_event(manifest.paths)
        self._read_old_entries_anew(is_split)
        contents.drop_entries(self._to_read.keys() - fresh, self.changes.replaced)
        if self._given.forget:
            contents.drop_forgotten()
        self._read(is_split)
        keep_specimens(self._folder, manifest, self.audit.specimens)
        self._keep_users()
        hidden = self._hidden()
        self._audits.save(hidden, self._masked)
        self._check()
        contents.count_each_event_once(self._to_read)
        contents.finish()
        manifest.settings = settings.after_update(manifest.settings, self.options, hidden)
        self._doubt_rewrites(fresh)

    def _mask_paths(self, sources: Sequence[Source]) -> None:
        manifest = self.manifest
        delivered = [it.delivery.path for it in manifest.entries.values() if it.delivery]
        named = (path for it in sources for path in (it.name, it.identity))
        self._masked = PathMask.of(chain(manifest.paths, delivered, named), manifest.forgotten)
        if self._masked.stand_ins:
            manifest.paths = {self._masked(path): seen for path, seen in manifest.paths.items()}
            for entry in manifest.entries.values():
                entry.delivery = entry.delivery and self._masked.of_delivery(entry.delivery)

    def _seen(self, source: Source) -> Seen | None:
        return None if source.is_pipe else self.manifest.paths.get(self._masked(source.identity))

    def _fingerprints(self, sources: Sequence[Source]) -> dict[str, str]:
        """By name, of the files that may have changed. Names only spare reading the others."""
        changed = [
            it for it in sources if not (seen := self._seen(it)) or seen.version != it.version
        ]
        found = in_threads(fingerprint, changed, available_threads())
        names = (source.name for source in changed)
        return dict(zip(names, track(found, "Looking at files", len(changed)), strict=True))

    def _recognise(self, source: Source, digest: str | None) -> str:
        """Note what became of the file, and give its path."""
        manifest, path, seen = self.manifest, self._masked(source.identity), self._seen(source)
        if digest is None:
            assert seen is not None
            number, outcome = seen.entry, UNCHANGED
        else:
            path = f"{source.name} {digest}" if source.is_pipe else path
            if seen and manifest.entries[seen.entry].sha256 == digest:
                number, outcome = seen.entry, UNCHANGED
            elif (twin := self._digests.get(digest)) is not None and self._is_copy(source, twin):
                number, outcome = twin, COPY
            else:
                number, outcome = self._new_entry(source, digest, seen), CHANGED if seen else NEW
        manifest.paths[path] = Seen(source.version, number)
        self._sources.setdefault(number, source)
        self.outcomes[outcome] += 1
        return path

    def _is_copy(self, source: Source, twin: int) -> bool:
        """Equal bytes under another partition, or as another kind of event, are other rows.

        And where rows have since been corrected, the same bytes written later undo that.
        """
        entry = self.manifest.entries[twin]
        first = entry.delivery
        name = first.path if first else self._sources.get(twin, source).name
        here, there = (Source(self._masked(it)) for it in (source.identity, name))
        is_same_place = here.partition == there.partition
        is_news = first is not None and entry.rows < first.rows and source.modified > first.modified
        return is_same_place and not are_split_by_event([name, source.name]) and not is_news

    def _new_entry(self, source: Source, digest: str, seen: Seen | None) -> int:
        entries = self.manifest.entries
        if seen and (before := entries[seen.entry].delivery):  # It is newer, whatever its stamp.
            source = replace(source, modified=max(source.modified, before.modified + 0.001))
        number = self._digests[digest] = next(reversed(entries), -1) + 1
        entries[number] = Entry(digest, None, 0)
        self._to_read[number] = source
        return number

    def _mend(self, pruned: set[int]) -> None:
        manifest, contents = self.manifest, self._contents
        unsound = self._folder.unsound(manifest.files)
        if manifest.users in unsound and self.options.users is None:
            raise damaged(self._folder.store, "its copy of the users file is lost", "Pass --users.")
        lost = {n for part in manifest.parts if part.name in unsound for n in part.entries}
        if manifest.audits in unsound:
            self._audits.start_anew()
        manifest.specimens = {
            kind: name
            for kind, name in manifest.specimens.items()
            if not (pruned or name in unsound)
        }
        lost -= pruned
        if missing := [number for number in sorted(lost) if not self._read_again(number)]:
            names = [it.path for n in missing if (it := manifest.entries[n].delivery)]
            raise damaged(
                self._folder.store,
                f"a part with rows of {names[0]} is lost, and no file has that content now",
                f"Nothing was changed. Name {counted(len(names), 'such file')} as before, or "
                "restore the part. --prune gives up all that the files named do not hold.",
            )
        self.outcomes[MENDED] = len(lost)
        contents.discard(unsound)

    def _prune(self, pruned: set[int], paths: Sequence[str]) -> None:
        """Leave what a new store of the files named would hold."""
        manifest = self.manifest
        manifest.paths = {path: manifest.paths[path] for path in paths}
        self.outcomes[PRUNED] = len(pruned)
        self._contents.drop_entries(pruned, self.changes.removed)
        for number in pruned:
            del manifest.entries[number]
            self._audits.remove(number)
        for number, entry in manifest.entries.items() if pruned else ():
            if entry.delivery and entry.rows < entry.delivery.rows:  # The pruned may have had them.
                self._read_again(number)

    def _read_old_entries_anew(self, is_split: bool) -> None:
        """Those of format 1 gain their times. Once files differ in kind, names give the events."""
        events = {}
        for number, entry in self.manifest.entries.items():
            if entry.is_summed and number in self._sources:
                self._read_again(number)
            event = entry.delivery and entry.delivery.labels.get(FILE_EVENT)
            if event and is_split and not entry.named_by_file and not self._read_again(number):
                assert entry.delivery is not None
                if event not in ("session_start", "purchase"):
                    raise InputError(
                        f"{entry.delivery.path} was read as sales, and beside these files its "
                        f"name makes it {event}.",
                        hint="Name it too, as it was, so that it is read again.",
                    )
                events[number], entry.named_by_file = event, True
                self._audits.add(
                    number, Audit(event_first_days={event: entry.delivery.first // DAY})
                )
        self._contents.name_events(events)

    def _read_again(self, number: int) -> bool:
        """From a file named now, or from where it was. False if neither has its content."""
        entry = self.manifest.entries[number]
        source = self._sources.get(number)
        if source is None and entry.delivery and Path(entry.delivery.path).is_file():
            old = find_sources(entry.delivery.path)[0]
            source = old if fingerprint(old) == entry.sha256 else None
        if source is not None:
            self._to_read.setdefault(number, source)
        return source is not None

    def _read(self, is_split: bool) -> None:
        if not self._to_read:
            return
        manifest = self.manifest
        sources = tuple(replace(it, entry=number) for number, it in self._to_read.items())
        peers = tuple(it for number, it in self._sources.items() if number not in self._to_read)
        as_text = frozenset(self._audits.whole.played("attributes"))
        log: Log | None = Log(
            "",
            sources,
            self.options,
            self._needs,
            is_split,
            as_text,
            peers=peers,
            personal=frozenset(self._audits.whole.played(PERSONAL)),
            specimens=load_specimens(self._folder, manifest),
        )
        while log:  # A column that is text in one file is text in all, and so with a known guest.
            staged, self.audit = self._staged(log), Audit()
            for audit in staged.audits.values():
                self.audit.add(audit)
            log = log.revised(self.audit)
        self._contents.add(staged.parts)
        for number, audit in staged.audits.items():
            entry, source = manifest.entries[number], self._to_read[number]
            read = next(iter(joined(audit.deliveries).values()), None)
            if read and (first := entry.delivery):
                read = replace(read, path=first.path, modified=first.modified, update=first.update)
            elif read:
                path = f"{source.name} {entry.sha256}" if source.is_pipe else read.path
                read = replace(read, path=path, update=manifest.updates)
            read = read and self._masked.of_delivery(read)
            manifest.entries[number] = Entry(entry.sha256, read, read.rows if read else 0, is_split)
            self._audits.remove(number)
            self._audits.add(number, audit)

    def _staged(self, log: Log) -> Staged:
        """A cluster's workers hand their rows back, so they need not reach the store."""
        forgotten = self.manifest.forgotten
        if self.options.scheduler is None or any(it.is_pipe for it in (*log.sources, *log.peers)):
            return stage(self._folder, forgotten, log)
        whole, pieces = (
            Staged({it.entry: Audit() for it in log.sources}),
            [*log.pieces(_PIECE_ROWS)],
        )
        done = engine_for(self.options).map(partial(stage, None, forgotten), pieces)
        for staged in track(done, "Adding files", len(pieces)):
            for part, content in zip(staged.parts, staged.unwritten, strict=True):
                whole.parts.append(replace(part, name=self._folder.write(content)))
            for number, audit in staged.audits.items():
                whole.audits[number].add(audit)
        return whole

    def _keep_users(self) -> None:
        manifest = self.manifest
        if self.options.users is not None:
            users = stored_users(self.options, self._needs, self.audit)
        elif manifest.users and self._given.forget:
            users = self._folder.table(manifest.users)
        else:
            return
        users = users.filter(~is_forgotten(manifest.forgotten, users[USER]))
        manifest.users = self._folder.write(users) if users.height else None

    def _hidden(self) -> dict[str, str]:
        where = [*self.manifest.settings.get("where", ()), *self._given.reading.where]
        audits = self._audits.whole, self.audit
        ids = {name for it in audits for part in ("user", "users id") for name in it.played(part)}
        return hidden_tests(where, ids, self.manifest.forgotten)

    def _check(self) -> None:
        """The new rows by themselves, and beside what the stored ones say of money."""
        if self.audit.rows or self._is_new:
            stored = {name: getattr(self._audits.whole, name) for name in _OF_ALL_MONEY}
            checks.check_rows(replace(self.audit, **stored), self.options, "The log")
        if self._is_new:
            checks.check_flags(self.audit, self.options, self._needs)

    def _doubt_rewrites(self, fresh: set[int]) -> None:
        """A file written again for the same days, with none of its old rows, is kept as well."""
        entries = self.manifest.entries
        before = {
            it.delivery.path: it.delivery
            for number, it in entries.items()
            if number not in fresh and it.delivery and it.rows == it.delivery.rows
        }
        for new in filter(None, (entries[number].delivery for number in sorted(fresh))):
            old = before.get(new.path)
            if old and 2 * (min(old.last, new.last) - max(old.first, new.first)) > (
                max(old.last, new.last) - min(old.first, new.first) - 1
            ):
                self.doubts.append(new.path)
