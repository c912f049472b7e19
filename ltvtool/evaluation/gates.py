"""Quality gates for cron. A gate with nothing to evaluate fails."""

import math

from ltvtool.evaluation.early_warning import EarlyWarning
from ltvtool.evaluation.family import Metrics
from ltvtool.options.fields import flag_of
from ltvtool.options.shared import Gates

_NO_WARNING = EarlyWarning()


def failed_gates(
    gates: Gates, metrics: Metrics, early: EarlyWarning = _NO_WARNING
) -> tuple[str, ...]:
    """The message of each gate that the figures fail."""
    tests = {
        "max_bias": ("bias", metrics.bias, "Bias is {:+.1%}, beyond {} {:.1%}."),
        "max_mape": ("mape", metrics.mape, "MAPE is {:.1%}, above {} {:.1%}."),
        "min_auc": ("auc", metrics.auc, "AUC is {:.3f}, below {} {:g}."),
        "max_drift": ("drift", early.largest_drift, "Drift is {:.3f}, above {} {:g}."),
    }
    failed = []
    for name, limit in gates.given().items():
        figure, value, message = tests[name]
        if value is None or math.isnan(value):
            failed.append(
                f"{flag_of(name)} has nothing to evaluate: no out-of-sample {figure} is known."
            )
        elif value < limit if name.startswith("min_") else abs(value) > limit:
            failed.append(message.format(value, flag_of(name), limit))
    # Old cohorts that went well must not hide young ones that are going wrong.
    projected = early.pace.bias if early.pace and early.pace.is_significant else None
    if not failed and gates.max_bias is not None and abs(projected or 0) > gates.max_bias:
        failed.append(
            f"Projected bias is {projected:+.1%}, beyond --max-bias {gates.max_bias:.1%}."
        )
    return tuple(failed)
