"""The shapes of an answer. Each owns its labels, prompt, policy and metrics."""

from faircall.shapes.choice import Choice
from faircall.shapes.flags import Flags
from faircall.shapes.scale import Scale
from faircall.shapes.shape import Shape
from faircall.shapes.tools import Tools

SHAPES: dict[str, type[Shape]] = {shape.key: shape for shape in (Scale, Choice, Flags, Tools)}
