"""Build an ONNX graph from a checkpoint's tensors, with its linear layers in 8 bits."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

from faircall.backends.encoders.catalogue import Layers
from faircall.core.errors import InputError

Floats = NDArray[np.float32]
FLOAT, INTEGER = TensorProto.FLOAT, TensorProto.INT64
WEIGHTS = "weights.bin"

_BLOCK = 64
# A Hadamard rotation. It spreads a few huge features over their block, so that 8 bits suffice.
_ROTATION = (reduce(np.kron, [np.array([[1, 1], [1, -1]])] * 6) / 8).astype(np.float32)
# With the eighth bit, sums overflow on CPUs that lack VNNI, and machines would disagree.
_LARGEST_WEIGHT = 63


class Checkpoint:
    """Tensors by the end of their name, since a task's head puts a prefix before the model's."""

    def __init__(self, config: dict[str, Any], files: Sequence[Path]) -> None:
        self.config = config
        shards: list[Any] = [safe_open(file, "numpy") for file in files]
        self._shards = {name: shard for shard in shards for name in shard.keys()}  # noqa: SIM118

    def get(self, ending: str) -> Floats | None:
        name = next((n for n in self._shards if f".{n}".endswith(f".{ending}")), None)
        return None if name is None else np.asarray(self._shards[name].get_tensor(name), np.float32)

    def __getitem__(self, ending: str) -> Floats:
        if (tensor := self.get(ending)) is None:
            raise InputError(f"it has no tensor named {ending}. Name another encoder.")
        return tensor


class Graph:
    """Values are names. Large constants go straight to `weights`, which is mapped when loaded."""

    def __init__(self, weights: BinaryIO) -> None:
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, kind: int, *shape: int | str) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, value: ArrayLike) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        tensor = numpy_helper.from_array(array, f"constant{len(self._constants)}")
        if array.nbytes > 2**16:
            self._weights.write(bytes(-self._weights.tell() % 2**16))
            place = (self._weights.tell(), self._weights.write(tensor.raw_data))
            onnx.external_data_helper.set_external_data(tensor, WEIGHTS, *place)
            tensor.ClearField("raw_data")
            tensor = TensorProto.FromString(tensor.SerializeToString())  # This frees the data.
        self._constants.append(tensor)
        return tensor.name

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def lookup(self, table: Floats, ids: str) -> str:
        return self("Cast", self("Gather", table.astype(np.float16), ids), to=FLOAT)

    def linears(self, x: str, *layers: tuple[Floats, Floats | None]) -> list[str]:
        """Apply each weight and bias to `x`. Each token is scaled alone, so that no text's result
        depends on the others in its batch."""
        if (width := layers[0][0].shape[1]) % _BLOCK:
            raise InputError(f"its width, {width}, is no multiple of {_BLOCK}. Name another.")
        blocks = self("MatMul", self("Reshape", x, [-1, _BLOCK]), _ROTATION)
        x = self("Reshape", blocks, self("Shape", x))
        step = self("Div", self("Max", self("ReduceMax", self("Abs", x), [-1]), 1e-12), 127.0)
        zero = np.uint8(128)
        rounded = self("QuantizeLinear", self("Div", x, step), 1.0, zero)
        results = []
        for weight, bias in layers:
            turned = (weight.reshape(-1, _BLOCK) @ _ROTATION).reshape(weight.shape)
            steps = np.abs(turned).max(axis=1).clip(min=1e-12) / _LARGEST_WEIGHT
            whole = np.rint(turned / steps[:, None]).astype(np.int8).T
            product = self(
                "MatMulIntegerToFloat", rounded, whole, 1.0, steps, zero, domain="com.microsoft"
            )
            scaled = self("Mul", product, step)
            results.append(scaled if bias is None else self("Add", scaled, bias))
        return results

    def joined(self, states: Sequence[str], layers: Layers) -> str:
        groups = [self("Sum", *(states[layer - 1] for layer in group)) for group in layers]
        return self("Concat", *groups, axis=-1)

    def save(self, outputs: Sequence[str], folder: Path) -> None:
        given = [helper.make_tensor_value_info(name, FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "encoder", self._inputs, given, self._constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=9)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
