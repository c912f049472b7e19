import hashlib
import json
import random
import struct
import tracemalloc
import zipfile
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl
import pytest

from ltvtool import modelfile
from ltvtool.arrays import SavedFloats, SavedInts
from ltvtool.errors import ModelFileError
from ltvtool.fitting.boosting import Booster, Encoding, Examples, train
from ltvtool.modelfile import Model, ModelFile, is_model_file, read_model_file


@dataclass(frozen=True)
class Spec:
    trained: date
    weights: tuple[float, ...]
    error: float | None


SPEC = {"trained": date(2024, 1, 1), "weights": np.array([0.1, 1e-300]), "error": float("nan")}
MODEL = ModelFile("ltv", SPEC, {"pays": "tree\n" * 50, "amount": "é"}, {"timezone": "Asia/Tokyo"})


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").write_bytes(MODEL.to_bytes())
    return tmp_path / "model"


def forge(path, model_json, version=1, method=zipfile.ZIP_DEFLATED):
    """A file with honest checksums, as someone who means harm would make it."""
    checksums = {"model.json": hashlib.sha256(model_json.encode()).hexdigest()}
    manifest = {"format": "ltvtool-model", "version": version, "sha256": checksums}
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        archive.writestr("model.json", model_json)
    return path


def described(spec="{}", reading="{}"):
    return f'{{"kind": "ltv", "reading": {reading}, "spec": {spec}}}'


def test_a_saved_model_comes_back_exactly(path):
    file = read_model_file(path)
    assert (file.kind, file.boosters, file.reading) == ("ltv", MODEL.boosters, MODEL.reading)
    assert file.spec_as(Spec) == Spec(date(2024, 1, 1), (0.1, 1e-300), None)
    assert (file.model_id, file.to_bytes()) == (MODEL.model_id, path.read_bytes())
    assert is_model_file(path)


def test_the_id_follows_every_part_of_the_content():
    changes = [{"kind": "churn"}, {"spec": {}}, {"boosters": {}}, {"reading": {}}, {}]
    assert len({replace(MODEL, **change).model_id for change in changes}) == len(changes)


def test_any_damage_is_one_clean_error_or_changes_nothing(path):
    whole, draw = path.read_bytes(), random.Random(0)
    damaged = [whole[:size] for size in range(len(whole))] + [whole.replace(b"\n", b"\r\n")]
    for _ in range(3000):
        start = draw.randrange(len(whole))
        junk = draw.choice([draw.randbytes(draw.randrange(5)), b"\xff" * 4, b"\0" * 4])
        damaged.append(whole[:start] + junk + whole[start + draw.choice([0, len(junk), 9]) :])
    refused = 0
    for content in damaged:
        path.unlink()
        path.write_bytes(content)
        try:
            assert read_model_file(path).model_id == MODEL.model_id
        except ModelFileError:
            refused += 1
    assert refused > len(damaged) / 2


@pytest.mark.parametrize(
    "model_json",
    [
        "[]",
        '{"kind": 1, "reading": {}, "spec": {}}',
        described("NaN"),
        described("1e999"),
        described("9" * 5000),
        described('"\\ud800"'),
        described("[" * 400 + "]" * 400),
        described("[" * 100_000),
        described(reading='{"scheduler": "tcp://127.0.0.1:1"}'),
        described(reading='{"users": "other.csv"}'),
        described(reading='{"as_of": "2020-01-01"}'),
        described(reading='{"settle_days": "soon"}'),
        described(reading='{"self": 1}'),
    ],
    ids=lambda text: text[:60],
)
def test_forged_content_is_refused(path, model_json):
    assert read_model_file(forge(path, described())).kind == "ltv"
    with pytest.raises(ModelFileError, match="damaged"):
        read_model_file(forge(path, model_json))


@pytest.mark.parametrize("change", [{"weights": "heavy"}, {"trained": None}, {"error": "0.5"}])
def test_a_spec_of_the_wrong_shape_names_the_file_and_the_field(path, change):
    path.write_bytes(replace(MODEL, spec=SPEC | change).to_bytes())
    with pytest.raises(ModelFileError, match=f"model is damaged.*{next(iter(change))}"):
        read_model_file(path).spec_as(Spec)


def test_a_newer_format_asks_for_an_upgrade(path):
    with pytest.raises(ModelFileError, match="Upgrade ltvtool"):
        read_model_file(forge(path, described(), version=3))


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
@pytest.mark.parametrize("lies_about_size", [False, True])
def test_a_bomb_is_refused_without_being_unpacked(path, monkeypatch, method, lies_about_size):
    monkeypatch.setattr(modelfile, "MAX_BYTES", 100_000)
    size = 8_000_000
    packed = forge(path, " " * size, method=method).read_bytes()
    if lies_about_size:
        path.write_bytes(packed.replace(struct.pack("<I", size), struct.pack("<I", 50)))
    tracemalloc.start()
    with pytest.raises(ModelFileError):
        read_model_file(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 8


def test_other_files_are_not_taken_for_models(tmp_path):
    (tmp_path / "events.csv").write_text("user_id,timestamp\n")
    for other in (tmp_path / "events.csv", tmp_path / "missing", tmp_path):
        assert not is_model_file(other)
        with pytest.raises(ModelFileError):
            read_model_file(other)


@dataclass(frozen=True)
class Trees(Model):
    kind = "trees"

    grid: SavedFloats
    ages: SavedInts
    folds: tuple[Booster, ...]


def test_a_model_is_saved_by_its_own_declaration(tmp_path):
    features = pl.DataFrame({"x": np.arange(200.0)})
    matrix = Encoding.of(features).encode(features)
    booster = train(Examples(matrix, np.arange(200.0)), {"objective": "regression"})
    model = Trees(np.eye(2) / 3, np.arange(3), (booster,), reading={"timezone": "Asia/Tokyo"})
    model.save(tmp_path / "model")
    file = read_model_file(tmp_path / "model")
    loaded = Trees.from_file(file)
    assert (loaded.model_id, loaded.reading) == (model.model_id, model.reading)
    assert np.array_equal(loaded.grid, model.grid)
    assert loaded.ages.dtype == np.int64
    assert np.array_equal(loaded.folds[0].predict(features), booster.predict(features))
    for forged in ({"ages": [0.5]}, {"grid": [[1], [1, 2]]}, {"grid": [None]}, {"folds": [{}]}):
        with pytest.raises(ModelFileError, match=next(iter(forged))):
            Trees.from_file(replace(file, spec=file.spec | forged))
