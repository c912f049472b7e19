"""The Python face of a job: its options as keywords, for callers, `help()` and editors."""

import re
import textwrap
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from inspect import Parameter, getdoc, signature
from typing import Any

from threadpoolctl import threadpool_limits

from ltvtool.options.fields import Keyword, Options


def with_keywords(job: Callable[..., Any]) -> Callable[..., Any]:
    """The job, taking the fields of its parameter `options` as keywords of their own."""
    declared = signature(job)
    own = dict(declared.parameters)
    model: type[Options] = own.pop("options").annotation

    @wraps(job)
    def call(*arguments: Any, **given: Any) -> Any:
        named = {name: given.pop(name) for name in own if name in given}
        options = model.of(given)
        # The matrices are small: with more threads a fit takes twice as long, and its sums vary.
        import_module("scipy.linalg")  # It brings a BLAS of its own, which must be loaded by now.
        with threadpool_limits(1, "blas"):
            return job(*arguments, **named, options=options)

    keywords = model.keywords().values()
    flat = [Parameter(each.name, Parameter.KEYWORD_ONLY, default=each.default) for each in keywords]
    vars(call)["__signature__"] = declared.replace(parameters=[*own.values(), *flat])
    call.__doc__ = "\n".join([getdoc(job) or "", "", "Args:", *map(described, keywords)])
    return call


def described(keyword: Keyword) -> str:
    text = re.sub(r"--([a-z-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", keyword.text)
    indents = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
    return textwrap.fill(f"{keyword.name}: {text}", 92, **indents)  # type: ignore[arg-type]
