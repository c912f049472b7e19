"""What reading has to tell of the data, carried along to the report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """A remark on the data or the method. `--quiet` keeps only those that are a `problem`.

    One that `excludes` tells of users or days that models may not learn from.
    """

    text: str
    problem: bool = False
    excludes: bool = False
