"""`choice`: single-label classification."""

from faircall.shapes.shape import Shape


class Choice(Shape):
    """Exactly one label: a list of labels, or each label with its meaning."""

    key = "choice"
