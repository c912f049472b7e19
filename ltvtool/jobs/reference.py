"""`--reference`: the age curves of any model that has them."""

from os import PathLike
from pathlib import Path

from ltvtool.errors import UsageError
from ltvtool.modelfile import Model
from ltvtool.revenue.model import RevenueModel
from ltvtool.value.reference import ReferenceCurves


def read_reference(given: Model | str | PathLike[str] | None) -> ReferenceCurves | None:
    if given is None:
        return None
    # Only now, as they take a tenth of the time of `fit-revenue`.
    from ltvtool.jobs.families import load_model
    from ltvtool.value.model import ValueModel

    name, model = (
        ("the reference", given)
        if isinstance(given, Model)
        else (Path(given).name, load_model(given))
    )
    if isinstance(model, RevenueModel):
        return ReferenceCurves(name, {"revenue": model.curve})
    if isinstance(value := getattr(model, "value", None), ValueModel):
        return ReferenceCurves.of(name, [stream.baseline for stream in value.streams])
    raise UsageError(
        f"--reference: {name} holds no curve of revenue by age.",
        hint="Make one with this version's train-ltv, or with --save-model of forecast or "
        "fit-revenue.",
    )
