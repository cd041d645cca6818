"""A node's parameters, defined once as a dataclass, then declared, checked and documented."""

import dataclasses
import difflib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from learn_to_look.nodes.common.running import StartError

_T = TypeVar("_T")

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_UNIT = re.compile(r"_(rad_s2|deg_s2|rad_s|deg_s|rad|deg|px|hz|s|m)$")
_MISSPELT = 0.9  # difflib's likeness: one letter in ten; no two nodes' own names are as near


@dataclass(frozen=True)
class _Rule:
    """What a parameter means and may hold. For a list, `between` and `choices` bind each item."""

    description: str
    between: tuple[float, float] | None
    choices: tuple[Any, ...]
    lengths: tuple[int, ...]
    is_name: bool  # it may change while the node runs, and a whole number is taken as its text

    def in_words(self) -> str:
        """Returns the allowed values in words, for the manual and for error messages."""
        parts = []
        if self.lengths:
            parts.append(" or ".join(map(str, self.lengths)) + " values")
        if self.between:
            low, high = self.between
            parts.append(f"from {low:.10g} to {high:.10g}")
        if self.choices:
            parts.append("one of " + ", ".join(map(repr, self.choices)))
        return ", ".join(parts)


def parameter(
    default: Any,
    description: str,
    *,
    between: tuple[float, float] | None = None,
    choices: tuple[Any, ...] = (),
    lengths: tuple[int, ...] = (),
    is_name: bool = False,
) -> Any:
    """Returns the dataclass field for a parameter. `_Rule` explains the options.

    The field's type is bool, int, float or str, or `tuple[one of those, ...]` for a list.
    """
    rule = _Rule(description, between, choices, lengths, is_name)
    return dataclasses.field(default=default, metadata={"rule": rule})


def declare(node: Node, group: type[_T]) -> _T:
    """Declares each field of the dataclass as a parameter, and returns their values.

    Types are checked here and not by rclpy, which refuses `1` for `1.0` and cannot tell the type
    of an empty list.
    """
    types = get_type_hints(group)
    check_spelling(node._parameter_overrides, types)
    values = {}
    for field in dataclasses.fields(group):  # type: ignore[arg-type]
        rule = field.metadata["rule"]
        kind = types[field.name]
        default = list(field.default) if isinstance(field.default, tuple) else field.default
        any_type = ParameterDescriptor(dynamic_typing=True)
        declared = node.declare_parameter(field.name, default, any_type)
        try:
            values[field.name] = _checked(declared.value, kind, rule)
        except ValueError as expected:
            raise StartError(
                f"parameter '{field.name}' must be {expected}, not {declared.value!r}"
            ) from None
        node.set_descriptor(field.name, _descriptor(kind, rule))
    return group(**values)


def check_spelling(given: Iterable[str], known: Iterable[str]) -> None:
    """Raises StartError for a given name that looks like a misspelling of a known one.

    ROS drops an unknown parameter in silence, and with it perhaps a limit. Other nodes' parameters
    arrive here too, under `/**`, so only a near miss is refused.
    """
    stems = {_UNIT.sub("", name): name for name in known}
    for name in set(given) - set(known):
        if near := difflib.get_close_matches(_UNIT.sub("", name), stems, n=1, cutoff=_MISSPELT):
            raise StartError(
                f"there is no parameter '{name}': write '{stems[near[0]]}', or if it is another"
                " node's, put it under that node's name"
            )


def _checked(value: Any, kind: Any, rule: _Rule) -> Any:
    """Returns the value as its field's type. A ValueError says what was expected."""
    if get_origin(kind) is not tuple:
        return _checked_item(value, kind, rule)
    items = [] if value is None else value  # ROS reads `[]` in a file as "not set"
    if isinstance(items, bool | int | float | str):
        raise ValueError("a list")
    if rule.lengths and len(items) not in rule.lengths:
        raise ValueError(f"a list of {rule.in_words()}")
    return tuple(_checked_item(item, get_args(kind)[0], rule) for item in items)


def _checked_item(value: Any, kind: type, rule: _Rule) -> Any:
    if rule.is_name and type(value) is int:
        value = str(value)
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(_TYPE_NAMES[kind])
    if rule.between and not rule.between[0] <= value <= rule.between[1]:  # type: ignore[operator]
        raise ValueError(rule.in_words())
    if rule.choices and value not in rule.choices:
        raise ValueError(rule.in_words())
    return value


def _descriptor(kind: Any, rule: _Rule) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=rule.description,
        additional_constraints=rule.in_words(),
        read_only=not rule.is_name,
        dynamic_typing=True,
    )
    if rule.between and kind is float:
        low, high = map(float, rule.between)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    if rule.between and kind is int:
        low, high = map(int, rule.between)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    return descriptor
