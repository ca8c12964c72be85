"""What a family declares: its config fields, the spec that follows from them, and its weight names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from polyseme.errors import ModelError
from polyseme.spec import Activation, Spec

Config = Mapping[str, Any]


class Joined(tuple[str, ...]):
    """Stored tensors that we keep as one, end to end along the output axis."""


class AnyOf(tuple[str, ...]):
    """Names that one tensor goes by. It is saved under the first."""


# Our module or parameter -> the stored one. `{i}` is a layer's index. In the stored names of a head, `{base}` is the
# family's prefix; the backbone's all have it.
WeightTable = Mapping[str, str | Joined | AnyOf]


@dataclass(frozen=True)
class Family:
    name: str
    model_type: str  # as config.json has it
    class_stem: str  # transformers' classes are this plus `Model`, `ForSequenceClassification`, ...
    prefix: str  # before the backbone's stored names, in a checkpoint that has a head
    defaults: Config  # transformers' value for each field that an old config may leave out
    describe: Callable[[Config], Spec]
    backbone: WeightTable
    heads: Mapping[str, WeightTable]
    fixed: Config = field(default_factory=dict)  # fields that we implement for one value only

    def spec(self, config: Config) -> Spec:
        for name, value in self.fixed.items():
            if config.get(name) not in (value, None):
                raise ModelError(f"Polyseme does not implement {name} = {config[name]!r} for {self.name} models.")
        return self.describe({**self.defaults, **config})


_ACTIVATIONS: dict[str, Activation] = {
    "gelu": "gelu",
    "gelu_new": "gelu-tanh",
    "gelu_pytorch_tanh": "gelu-tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}


def activation_named(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise ModelError(f"Polyseme does not implement the activation {name!r}; it has {', '.join(_ACTIVATIONS)}.")
    return _ACTIVATIONS[name]
