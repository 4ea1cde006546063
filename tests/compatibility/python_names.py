"""Prints a line for each public name of the Python package, and for each parameter, so that additions remove none."""

import dataclasses
import enum
import inspect
import typing

import serin
import serin.litert


def parameters(function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self":
            continue
        is_positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        place = f"at {position}" if is_positional else parameter.kind.description
        need = "" if parameter.default is parameter.empty else ", optional"
        yield f"({parameter.name}: {place}{need})"


def members(owner):
    if typing.is_typeddict(owner):
        yield from (f"[{key}]" for key in owner.__annotations__)
    elif issubclass(owner, Exception):
        yield from (f" is {base.__name__}" for base in owner.__bases__)
    elif issubclass(owner, enum.Enum):
        yield from (f".{member.name}" for member in owner)
    elif owner.__module__ == "serin.records":
        yield from (f".{field.name}" for field in dataclasses.fields(owner))
    else:
        # Only Serin makes a native class that has no signature.
        if owner is not serin.LoadHandler and (owner.__text_signature__ or inspect.isfunction(owner.__init__)):
            yield from parameters(owner)
        for name in (name for name in vars(owner) if not name.startswith("_")):
            yield f".{name}"
            if callable(member := getattr(owner, name)):
                yield from (f".{name}{parameter}" for parameter in parameters(member))


for module in serin, serin.litert:
    for name in module.__all__:
        value = getattr(module, name)
        details = members(value) if inspect.isclass(value) else parameters(value) if inspect.isfunction(value) else []
        for detail in "", *details:
            print(f"python {module.__name__}.{name}{detail}")
