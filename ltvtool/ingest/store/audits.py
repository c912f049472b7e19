"""What reading each delivery saw. Readers need only the sum, which is in the manifest."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from pydantic import ValidationError

from ltvtool.ingest.audit import Audit
from ltvtool.ingest.store.folder import Folder
from ltvtool.ingest.store.forgetting import PathMask
from ltvtool.ingest.store.manifest import Manifest, damaged

_ALL_SO_FAR = -1  # In place of an entry's number, where the file of audits was lost.


def whole_audit(folder: Folder, manifest: Manifest) -> Audit:
    try:
        return Audit.from_json(manifest.audit)
    except ValidationError:
        raise damaged(folder.store, "its manifest is not valid") from None


class Audits:
    """A line is an entry's number and an audit. An update that only adds parses none of them."""

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest
        self.whole = whole_audit(folder, manifest)
        self._added: list[tuple[int, Audit]] = []
        self._removed: set[int] = set()

    def start_anew(self) -> None:
        self._added.append((_ALL_SO_FAR, self.whole))
        self._manifest.audits, self.whole = None, Audit()

    def add(self, number: int, audit: Audit) -> None:
        # Examples of unreadable rows keep only their place, since a cell may hold anything.
        places = [example.partition(": ")[0] for example in audit.unreadable]
        columns = {(part, name) for part, name in audit.columns if part != "empty file"}
        lasting = replace(audit, slots=Counter(), deliveries=[], unreadable=places, columns=columns)
        self._added.append((number, lasting))

    def remove(self, number: int) -> None:
        self._removed.add(number)

    def save(self, hidden: Mapping[str, str], masked: PathMask) -> None:
        """Write them and their sum, with each `--where` in `hidden` in its other form."""
        manifest, hides = self._manifest, bool(hidden or masked.stand_ins)
        if not (self._added or self._removed or hides):
            return
        text = self._folder.content(manifest.audits).decode() if manifest.audits else ""
        lines = text.splitlines()
        kept = [line for line in lines if int(line.partition(" ")[0]) not in self._removed]
        added = [f"{number} {json.dumps(audit.to_json())}" for number, audit in self._added]
        if len(kept) < len(lines) or hides:
            self.whole, kept, added = Audit(), [], kept + added
        for line in added:
            for test, other in hidden.items():
                line = line.replace(json.dumps(test)[1:], json.dumps(other)[1:])
            number, _, saved = line.partition(" ")
            audit = Audit.from_json(json.loads(saved))
            audit.unreadable = list(map(masked, audit.unreadable))
            audit.downloads = Counter({masked(name): n for name, n in audit.downloads.items()})
            self.whole.add(audit)
            kept.append(f"{number} {json.dumps(audit.to_json())}")
        manifest.audits = self._folder.write("\n".join(kept).encode(), ".txt")
        manifest.audit = self.whole.to_json()
        self._added, self._removed = [], set()
