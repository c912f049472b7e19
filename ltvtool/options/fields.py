"""How an option is declared. One field is a flag, its help, a keyword and a TOML key."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ltvtool.errors import UsageError

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: (names,) if isinstance(names, str) else names)
]


def option(panel: str, metavar: str, text: str, default: Any = None, **limits: Any) -> Any:
    """A field, listed in `--help` under `panel`. With the metavar FILE, it names an input."""
    extra: dict[str, Any] = {"panel": panel, "metavar": metavar}
    return Field(default, description=text, json_schema_extra=extra, **limits)


def flag_of(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Options from keywords, where None means not given."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            flag = flag_of(str(first["loc"][0]))
            raise UsageError(f"{flag} {first['input']}: {first['msg']}.") from None
