"""The kinds of value that config keys take, tolerant of how people and `wandb agent` spell them."""

import os
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)

from lirpg.config.references import name_of
from lirpg.config.yaml_io import YesNo


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _reference(value: Any) -> Any:
    if callable(value):
        return name_of(value)
    if not (isinstance(value, str) and all(value.partition(":"))):
        raise ValueError("expected module:Name")
    return value


def _plain(value: Any) -> Any:
    """Keyword arguments as plain data, because config.yaml must be able to repeat the run."""
    if isinstance(value, YesNo):
        raise ValueError(f"{value} could be a switch or text; write true, false or '{value}'")
    if isinstance(value, dict):
        return {_key(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if getattr(value, "ndim", None) == 0:  # a NumPy scalar
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise ValueError(
        "expected numbers, text, lists, tuples and mappings, not a "
        f"{type(value).__name__}; pass other objects through env.factory"
    )


def _key(key: Any) -> Any:
    if isinstance(key, tuple):
        raise ValueError("a key cannot be a tuple; pass such a mapping through env.factory")
    return str(key) if isinstance(key, str) else _plain(key)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


_NUMBER = BeforeValidator(_number)
Count = Annotated[int, Field(ge=1), _NUMBER]
Whole = Annotated[int, Field(ge=0), _NUMBER]
Real = Annotated[float, _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
NonNegative = Annotated[float, Field(ge=0), _NUMBER]
Fraction = Annotated[float, Field(ge=0, le=1), _NUMBER]
# A whole one stays an int, as stored settings and the names made from them have it.
Ratio = Annotated[float, Field(ge=1e-3), _NUMBER, AfterValidator(lambda x: x if x % 1 else int(x))]
Text = Annotated[str, Field(min_length=1), BeforeValidator(_text)]
Reference = Annotated[str, BeforeValidator(_reference)]
Kwargs = Annotated[dict[str, Any], BeforeValidator(lambda value: _plain(value or {}))]
Listed = BeforeValidator(_listed)
Sizes = Annotated[list[Count], Listed]

SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def choices(annotation: Any) -> list[Any]:
    """The literal values that a key accepts."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in choices(part)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _any_letter_case(cls, value: Any, info: ValidationInfo) -> Any:
        allowed = choices(cls.model_fields[str(info.field_name)].annotation)
        word = str(value).strip().lower()
        if word in allowed:
            return word
        return SWITCHES.get(word, value) if True in allowed else value
