"""The model file: a zip of JSON and LightGBM text, with a format version and checksums.

    manifest.json       format, version, and the SHA-256 of every other member
    model.json          kind, reading, and the model's own fields as `spec`
    boosters/NAME.txt   LightGBM's own text

A file may come from anywhere, so nothing in it is trusted and nothing in it is run.
"""

import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from ltvtool.errors import ModelFileError, UsageError
from ltvtool.options.reading import ReadOptions
from ltvtool.output.files import write_bytes

T = TypeVar("T")

FORMAT = "ltvtool-model"
VERSION = 2

MAX_BYTES = 256 * 2**20  # Packed or unpacked. Real models take a few megabytes.
MAX_JSON_BYTES = 16 * 2**20
MAX_MEMBERS = 1_000

_MANIFEST = "manifest.json"
_MODEL = "model.json"
_BOOSTERS = "boosters/"


@dataclass(frozen=True)
class ModelFile:
    """What a model file holds.

    `spec` is whatever pydantic can turn into JSON: a dataclass, a BaseModel or a mapping, with
    dates, tuples and numpy values inside. NaN and infinity are saved as null. In a file that was
    read it is plain JSON data, for `spec_as` to check. `reading` is `Activity.reading`.
    """

    kind: str
    spec: Any
    boosters: Mapping[str, str] = field(default_factory=dict)
    reading: Mapping[str, Any] = field(default_factory=dict)
    version: int = VERSION
    source: str = field(default="The model file", compare=False)

    @cached_property
    def model_id(self) -> str:
        """A fingerprint of the content, whenever and wherever it was saved."""
        return hashlib.sha256(_json(_checksums(self._members))).hexdigest()[:12]

    def spec_as(self, shape: type[T]) -> T:
        """The spec as a dataclass or BaseModel, whose types and validators it must satisfy."""
        try:
            adapter = TypeAdapter(shape)
            return adapter.validate_json(_json(self.spec), strict=True, context=self.boosters)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "its description"
            raise self.damaged(f"{place}: {first['msg']}") from None
        except UsageError as error:
            raise self.damaged(error.message.rstrip(".")) from None

    def damaged(self, why: str) -> ModelFileError:
        """The error to raise where the content makes no sense."""
        return _damaged(self.source, why)

    def to_bytes(self) -> bytes:
        manifest = {"format": FORMAT, "version": self.version, "sha256": _checksums(self._members)}
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in {_MANIFEST: _json(manifest), **self._members}.items():
                member = zipfile.ZipInfo(name)  # Dated 1980, so that the bytes are reproducible.
                member.external_attr = 0o644 << 16
                archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
        return packed.getvalue()

    @cached_property
    def _members(self) -> dict[str, bytes]:
        model = {"kind": self.kind, "reading": dict(self.reading), "spec": self.spec}
        texts = {f"{_BOOSTERS}{name}.txt": text.encode() for name, text in self.boosters.items()}
        return {_MODEL: _json(model), **dict(sorted(texts.items()))}


@dataclass(frozen=True)
class Model:
    """A fitted model of any family. Its fields are what is saved, so none may hold user ids.

    A field may be anything that pydantic can check, a Booster, or a SavedFloats or SavedInts array.
    The limits in its type, and any ValueError from `__post_init__`, guard against a forged file.
    """

    kind: ClassVar[str]

    reading: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        try:
            spec = {**(cls.from_format_1(file.spec) if file.version == 1 else file.spec)}
        except (AttributeError, LookupError, TypeError):
            raise file.damaged("its description is not whole") from None
        model = replace(file, spec=spec | {"reading": file.reading}).spec_as(cls)
        vars(model)["_file"] = file  # So that its id stays the one in earlier predictions.
        return model

    @classmethod
    def from_format_1(cls, spec: Any) -> Any:
        """The fields as they are saved today."""
        return spec

    def to_file(self) -> ModelFile:
        return self._file

    @cached_property
    def model_id(self) -> str:
        return self.to_file().model_id

    def save(self, path: str | PathLike[str]) -> None:
        write_bytes(path, self.to_file().to_bytes())

    @cached_property
    def _file(self) -> ModelFile:
        boosters: dict[str, str] = {}
        adapter = TypeAdapter(type(self))
        spec = adapter.dump_python(self, mode="json", exclude={"reading"}, context=boosters)
        return ModelFile(self.kind, spec, boosters, self.reading)


def is_model_file(path: str | PathLike[str]) -> bool:
    """Whether the file starts as a model does. It may still be damaged."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        start = file.read(30 + len(_MANIFEST))  # A zip member's name follows 30 bytes of header.
    return start.startswith(b"PK\x03\x04") and start.endswith(_MANIFEST.encode())


def read_model_file(path: str | PathLike[str]) -> ModelFile:
    try:
        with Path(path).open("rb") as file:
            packed = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}.") from None
    if not packed.startswith(b"PK"):
        raise ModelFileError(
            f"{path} is not an ltvtool model file.",
            hint="Models come from train-ltv, train-churn and --save-model.",
        )
    try:
        return _parsed(_unpacked(packed), str(path))
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError):
        raise _damaged(str(path), "it is cut short or corrupt") from None
    except ValueError as error:
        raise _damaged(str(path), str(error)) from None


def _unpacked(packed: bytes) -> dict[str, bytes]:
    too_large = f"it is larger than the limit of {MAX_BYTES // 2**20} MB"
    if len(packed) > MAX_BYTES:
        raise ValueError(too_large)
    # Counted before zipfile builds an object for each.
    if packed.count(b"PK\x01\x02") > MAX_MEMBERS:
        raise ValueError(f"it has more than {MAX_MEMBERS:,} parts")
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MAX_BYTES:
            raise ValueError(too_large)
        contents = {}
        for member in members:
            # With other methods, or with no size given, zipfile unpacks without bound.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is packed by an unknown method")
            with archive.open(member) as file:
                contents[member.filename] = file.read(member.file_size)
    return contents


def _parsed(members: dict[str, bytes], source: str) -> ModelFile:
    match _parsed_json(members.pop(_MANIFEST, b"null")):
        case {"format": str(name), "version": int(version)} if name == FORMAT and version > VERSION:
            raise ModelFileError(
                f"{source} has model format {version}, and this ltvtool reads up to {VERSION}.",
                hint="Upgrade ltvtool, or train the model again.",
            )
        case {"format": str(name), "version": int(version), "sha256": checksums} if (
            name == FORMAT and version > 0
        ):
            if checksums != _checksums(members):
                raise ValueError("its checksums do not match")
        case _:
            raise ValueError("it has no ltvtool manifest")
    match _parsed_json(members.pop(_MODEL, b"null")):
        case {"kind": str(kind), "reading": dict(reading), "spec": spec}:
            _check_reading(reading)
            boosters = {
                name.removeprefix(_BOOSTERS).removesuffix(".txt"): content.decode()
                for name, content in members.items()
            }
            return ModelFile(kind, spec, boosters, reading, version, source)
        case _:
            raise ValueError("it describes no model")


def _check_reading(reading: dict[str, Any]) -> None:
    """A model may say how columns are read, but never name a file or a scheduler to reach."""
    try:
        options = ReadOptions.of(reading)
    except UsageError as error:
        raise ValueError(error.message.rstrip(".")) from None
    if refused := options.model_dump(exclude_defaults=True).keys() - options.remembered().keys():
        raise ValueError(f"it sets {min(refused)}, which no model remembers")


def _parsed_json(content: bytes) -> Any:
    if len(content) > MAX_JSON_BYTES:
        raise ValueError(f"its JSON is larger than the limit of {MAX_JSON_BYTES // 2**20} MB")
    data = json.loads(content, parse_float=_finite, parse_constant=_finite)
    _json(data)  # Refuses what could not be saved again: lone surrogates, endless nesting.
    return data


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"it holds the number {text[:20]}")
    return number


def _json(data: Any) -> bytes:
    plain = json.loads(to_json(data, inf_nan_mode="null", fallback=lambda value: value.tolist()))
    return json.dumps(plain, separators=(",", ":")).encode()


def _checksums(members: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}


def _damaged(source: str, why: str) -> ModelFileError:
    return ModelFileError(
        f"{source} is damaged, or is not an ltvtool model: {why[:200]}.",
        hint="Copy it again, or train the model again.",
    )
