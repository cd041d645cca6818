"""A node's parameters, defined once as a dataclass, then declared, checked and documented."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from learn_to_look.nodes.running import StartError

T = TypeVar("T")

_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Rule:
    """What a parameter means and may hold. For a list, `between` and `choices` bind each item."""

    description: str
    between: tuple[float, float] | None
    choices: tuple[Any, ...]
    lengths: tuple[int, ...]

    def in_words(self) -> str:
        parts = []
        if self.lengths:
            parts.append(" or ".join(map(str, self.lengths)) + " values")
        if self.between:
            parts.append(f"from {self.between[0]:g} to {self.between[1]:g}")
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
) -> Any:
    """A field of type bool, int, float or str, or `tuple[one of those, ...]` for a list."""
    rule = Rule(description, between, choices, lengths)
    return dataclasses.field(default=default, metadata={"rule": rule})


def declare(node: Node, group: type[T]) -> T:
    """Declares each field of the dataclass as a read-only parameter, and returns their values.

    Types are checked here and not by rclpy, which refuses `1` for `1.0` and cannot tell the type
    of an empty list.
    """
    types = get_type_hints(group)
    values = {}
    for field in dataclasses.fields(group):  # type: ignore[arg-type]
        rule, kind = field.metadata["rule"], types[field.name]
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


def _checked(value: Any, kind: Any, rule: Rule) -> Any:
    """The value as its field's type; a ValueError says what was expected."""
    if get_origin(kind) is not tuple:
        return _checked_item(value, kind, rule)
    items = [] if value is None else value  # ROS reads `[]` in a file as "not set"
    if isinstance(items, bool | int | float | str):
        raise ValueError("a list")
    if rule.lengths and len(items) not in rule.lengths:
        raise ValueError(f"a list of {rule.in_words()}")
    return tuple(_checked_item(item, get_args(kind)[0], rule) for item in items)


def _checked_item(value: Any, kind: type, rule: Rule) -> Any:
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(_WORDS[kind])
    if rule.between and not rule.between[0] <= value <= rule.between[1]:  # type: ignore[operator]
        raise ValueError(rule.in_words())
    if rule.choices and value not in rule.choices:
        raise ValueError(rule.in_words())
    return value


def _descriptor(kind: Any, rule: Rule) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=rule.description,
        additional_constraints=rule.in_words(),
        read_only=True,
        dynamic_typing=True,
    )
    if rule.between and kind is float:
        low, high = map(float, rule.between)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    if rule.between and kind is int:
        low, high = map(int, rule.between)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    return descriptor
