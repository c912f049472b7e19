"""How an option is declared. One field is a flag, its help, a Python keyword and a TOML key."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from inspect import isclass
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError
from pydantic.fields import FieldInfo

from ltvtool.errors import UsageError

GENERAL = "General"
OWN = "Options"

_SEVERAL_FAMILIES = "By model family"


def option(panel: str, metavar: str, text: str, default: Any = None, **limits: Any) -> Any:
    """A field, listed in `--help` under `panel`. With the metavar FILE, it names an input."""
    extra: dict[str, Any] = {"panel": panel, "metavar": metavar}
    return Field(default, description=text, json_schema_extra=extra, **limits)


def flag_of(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


@dataclass(frozen=True)
class Keyword:
    """What `--help`, `help()` and editors show of an option."""

    name: str
    kind: Any
    default: Any
    panel: str
    metavar: str
    text: str

    @classmethod
    def of(cls, name: str, field: FieldInfo) -> Self:
        extra: Any = field.json_schema_extra
        default, text = field.default, field.description or ""
        if default not in (None, ()) and not isinstance(default, bool) and "Default" not in text:
            values = default if isinstance(default, tuple) else [default]
            text += f" Default: {','.join(map(str, values))}."
        return cls(name, field.annotation, default, extra["panel"], extra["metavar"], text)


class Options(BaseModel):
    """A field that is itself an Options model lends its keywords, so groups can be shared."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # For a group of which this job can use only a part: the keywords that it offers.
    only: ClassVar[Mapping[str, Collection[str]]] = {}

    _ambient: frozenset[str] = PrivateAttr(frozenset())

    @classmethod
    def keywords(cls) -> Mapping[str, Keyword]:
        return _keywords(cls)

    @classmethod
    def of(cls, given: Mapping[str, Any], ambient: Collection[str] = ()) -> Self:
        """Options from keywords, where None means not given.

        `ambient` names those that a config file or a model supplied. Such a source serves many
        jobs, so what does not apply to this one is passed over rather than refused.
        """
        given = {name: value for name, value in given.items() if value is not None}
        if unknown := [name for name in given if name not in cls.keywords()]:
            raise UsageError(f"{flag_of(unknown[0])} is not an option here.")
        groups = dict(_groups(cls))
        values = {name: given[name] for name in given if name in cls.model_fields.keys() - groups}
        for name, group in groups.items():
            own = {key: given[key] for key in given if key in group.keywords()}
            values[name] = group.of(own, ambient)
        try:
            options = cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            flag = flag_of(str(first["loc"][0]))
            most = first.get("ctx", {}).get("le")
            why = first["msg"] if most is None else f"that is past the limit of {most:,}"
            raise UsageError(f"{flag} {first['input']}: {why}.") from None
        options._ambient = frozenset(ambient) & given.keys()
        return options

    def given(self) -> dict[str, Any]:
        """The fields that were set, without the defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def flattened(self) -> dict[str, Any]:
        """The keywords that were set, here and in every group."""
        groups, flat = dict(_groups(type(self))), {}
        for name, value in self.given().items():
            if name not in groups:
                flat[name] = value
            else:
                flat |= value.flattened() if isinstance(value, Options) else value.given
        return flat

    def as_ambient(self) -> Self:
        """These options, of which none is refused any more: they have had their effect."""
        return self.of(self.given(), self.given())

    def picked(self, *names: str) -> dict[str, Any]:
        """Some fields, to hand on to another job."""
        return {name: getattr(self, name) for name in names}

    def over(self, remembered: Mapping[str, Any]) -> Self:
        """These options, with what a model remembers wherever they say nothing."""
        given = self.given()
        return self.of({**remembered, **given}, self._ambient | (remembered.keys() - given.keys()))

    def is_typed(self, name: str) -> bool:
        """Whether the option was given for this job, and not by a config file or a model."""
        return name in self.model_fields_set - self._ambient

    def refuse_all_but(self, used: Collection[str], reason: str) -> None:
        """No flag is accepted and then ignored. `reason` says why the others cannot apply."""
        _refuse([name for name in self.given() if name not in {*used, *self._ambient}], reason)

    def refuse_anywhere_but(self, used: Collection[str], reason: str) -> None:
        """The same, of every group's keywords too."""
        groups = [getattr(self, name) for name, _ in _groups(type(self))]
        self.refuse_all_but({*used, *dict(_groups(type(self)))}, reason)
        for group in groups:
            if isinstance(group, Options):
                group.refuse_anywhere_but(used, reason)
            else:
                _refuse([it for it in group.given if it not in {*used, *group.ambient}], reason)


Chosen = TypeVar("Chosen", bound=Options)


@dataclass(frozen=True)
class FamilyOptions:
    """The options of a job that serves several families. They are checked once one is chosen.

    A subclass declares a class attribute for each family: its Options model.
    """

    given: Mapping[str, Any]
    ambient: frozenset[str] = frozenset()

    @classmethod
    def keywords(cls) -> Mapping[str, Keyword]:
        found: dict[str, dict[str, Keyword]] = {}
        for family, model in vars(cls).items():
            if isclass(model) and issubclass(model, Options):
                for name, keyword in model.keywords().items():
                    found.setdefault(name, {})[family.replace("_", "-")] = keyword
        return {name: _merged(by_family) for name, by_family in found.items()}

    @classmethod
    def of(cls, given: Mapping[str, Any], ambient: Collection[str] = ()) -> Self:
        return cls(given, frozenset(ambient))

    def chosen(self, model: type[Chosen], family: str) -> Chosen:
        """One family's options. Another's are refused, unless they are switched off."""
        own = {name: value for name, value in self.given.items() if name in model.keywords()}
        foreign = [
            name
            for name, value in self.given.items()
            if name not in {*own, *self.ambient} and not _is_off(value)
        ]
        _refuse(foreign, f"with {family} models")
        return model.of(own, self.ambient)


def _groups(model: type[Options]) -> Iterator[tuple[str, type[Options] | type[FamilyOptions]]]:
    for name, field in model.model_fields.items():
        if field.json_schema_extra is None:
            group: Any = field.annotation
            yield name, group


@cache
def _keywords(model: type[Options]) -> dict[str, Keyword]:
    groups = dict(_groups(model))
    found: dict[str, Keyword] = {}
    for name, field in model.model_fields.items():
        own = groups[name].keywords() if name in groups else {name: Keyword.of(name, field)}
        found |= {it: own[it] for it in own if it in model.only.get(name, own)}
    return found


def _merged(by_family: Mapping[str, Keyword]) -> Keyword:
    """One flag for a keyword that means something else to each family."""
    first, *others = by_family.values()
    if all(other == first for other in others):
        return first
    text = " ".join(f"{family}: {keyword.text}" for family, keyword in by_family.items())
    kind = first.kind if all(other.kind == first.kind for other in others) else Any
    return Keyword(first.name, kind, None, _SEVERAL_FAMILIES, first.metavar, text)


def _is_off(value: Any) -> bool:
    return isinstance(value, bool | list | tuple) and not value


def _refuse(names: list[str], reason: str) -> None:
    if names:
        raise UsageError(f"{', '.join(map(flag_of, names))} cannot be used {reason}.")
