"""A wrapper repeats its operator's defaults, for readers. They are written in ops/."""

import inspect

import pytest
import torch

import torch_percept as tp

WRAPPERS = [name for name in tp.__all__ if hasattr(torch.ops.percept, name)]
REQUIRED = inspect.Parameter.empty

# Arguments that only the package's own calls pass.
PRIVATE = {
    "narrow",
    "deformable_attention.sides",
    "lookup_correlation.form",
    "lookup_correlation.dilation",
    "lookup_correlation.bilinear",
}


def default_of(argument):
    if not argument.has_default_value():
        return REQUIRED
    value = argument.default_value
    return value[0] if argument.N and len(set(value)) == 1 else value  # one number for a pair


def in_a_schema(default):
    if default is torch.contiguous_format:
        return None
    return list(default) if isinstance(default, tuple) else default


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_has_the_defaults_of_its_schema(name):
    parameters = inspect.signature(getattr(tp, name)).parameters
    arguments = getattr(torch.ops.percept, name).default._schema.arguments
    arguments = [each for each in arguments if not {each.name, f"{name}.{each.name}"} & PRIVATE]
    assert {each.name: in_a_schema(parameters[each.name].default) for each in arguments} == {
        each.name: default_of(each) for each in arguments
    }
