"""What mining found."""

from msgspec import Struct


class Unreadable(Struct, frozen=True):
    place: str
    message: str


class Finding(Struct, frozen=True):
    """A turn on which the label and production disagree."""

    id: str
    input: str
    score: float | None
    reason: str | None
    source: str | None


class RankError(Struct, frozen=True):
    id: str
    definition: str
    kind: str
    message: str


class Mined(Struct, kw_only=True):
    out: str
    tool: str = ""
    model: str | None = None
    """The ranker's; None when nothing was ranked."""
    record_count: int = 0
    unreadable_count: int = 0
    without_turn_count: int = 0
    """Records that were read but hold no user turn, such as a tool's span."""
    turn_count: int = 0
    duplicate_count: int = 0
    filtered_count: int = 0
    shortened_count: int = 0
    """Turns whose context was cut to its latest messages."""
    count: int = 0
    """The cases now in `out`, with those that it already held."""
    new_count: int = 0
    labelled_count: int = 0
    person_count: int = 0
    masked_count: int = 0
    """Turns in which something was masked."""
    calls: int = 0
    cost: float | None = 0.0
    misses: list[Finding] = []
    """Labelled as needing the tool, which production did not call. The surest come first."""
    needless_calls: list[Finding] = []
    unreadable: list[Unreadable] = []
    """The first thousand."""
    errors: list[RankError] = []
    notes: list[str] = []
