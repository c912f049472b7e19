"""The seam between the ordinary jobs and their views for subscribers.

A job that has a view is decorated with `with_contractual_view`. The view is a module here, with
`USES` (the job's options that it honours), `fit`, and `predict` for the model that it saves.
"""

from collections.abc import Callable, Collection
from functools import wraps
from importlib import import_module
from typing import Any, TypeVar, cast

from ltvtool.activity import Activity, Needs
from ltvtool.exclusions import naming_exclusions
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.ingest.inputs import read_log_or_subscriptions
from ltvtool.ingest.reader import EVERYTHING
from ltvtool.result import Result

Job = TypeVar("Job", bound=Callable[..., Result])

WITH_SUBSCRIBERS = "with subscriptions (--billing none reads a log as ordinary purchases)"
WITHOUT_SUBSCRIBERS = "where nothing is seen to renew (--billing says what does)"


def view_of(job: str) -> Any:
    return import_module(f"{__name__}.{job.removeprefix('p-')}")


def with_contractual_view(
    name: str,
    needs: Callable[[Any], Needs] = lambda _: EVERYTHING,
    ordinary_with: Collection[str] = (),
) -> Callable[[Job], Job]:
    """Read the job's input, and let the view answer if it is of subscriptions.

    `needs` is what the job reads of a log, given its options: it gets the log already read.
    Any of the options `ordinary_with` names a method of the job's own, which is then used.
    """

    def decorate(job: Job) -> Job:
        @wraps(job)
        def dispatch(events: Any = None, *, options: Any) -> Result:
            given, reading = options.flattened(), options.reading
            is_ordinary = any(given.get(it) not in (None, (), "auto") for it in ordinary_with)
            if events is not None and not is_ordinary:
                source, burn_in = events, given.get("burn_in")
                events = read_log_or_subscriptions(source, reading, needs(options), burn_in)
                if isinstance(events, Activity) and not isinstance(source, Activity):
                    # The reading options have had their effect, so the job must not refuse them.
                    options = options.model_copy(update={"reading": reading.as_ambient()})
            if not isinstance(events, Subscriptions):
                options.renewals.refuse_all_but((), WITHOUT_SUBSCRIBERS)
                return job(events, options=options)
            view = view_of(name)
            used = {*view.USES, *options.reading.keywords(), "assume_renewal", "burn_in", "seed"}
            options.refuse_anywhere_but(used, WITH_SUBSCRIBERS)
            with naming_exclusions(events.notes):
                return cast(Result, view.fit(events, options))

        return cast(Job, dispatch)

    return decorate
