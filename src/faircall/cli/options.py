"""Arguments that several verbs share, and what they become."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from faircall.cli.parameters import Argument, Option
from faircall.core.errors import InputError

if TYPE_CHECKING:
    from faircall.pipeline.decision import Decision

Def = Annotated[str, Argument(metavar="DEF", help="A definition file, or a starter's name.")]
Defs = Annotated[list[str], Argument(metavar="DEF...", help="Definition files or starters' names.")]
_MODEL = "Use this model, such as local, learned, openai/gpt-6-luna or anthropic/claude-haiku-5-5."
Model = Annotated[str | None, Option("--model", "-m", metavar="M", help=_MODEL)]
Models = Annotated[list[str] | None, Option("--model", "-m", metavar="M", help=_MODEL)]
CasesFile = Annotated[
    list[Path] | None,
    Option(
        "--cases", metavar="FILE", help="Cases in place of its own; - for stdin. Can be repeated."
    ),
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="OURS=THEIRS", help="Read a field from another column or path."),
]
Split = Annotated[str | None, Option(metavar="NAME", help="Only train, dev or test.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="TEST", help='Only cases where, say, category=travel or "score>=3".'),
]
Since = Annotated[
    str | None, Option(metavar="TIME", help="Only from this date, or age such as 7d.")
]
Until = Annotated[str | None, Option(metavar="TIME", help="Only before this date or age.")]
Reason = Annotated[bool | None, Option("--reason/--no-reason", help="Ask for a short reason.")]
Concurrency = Annotated[
    int | None, Option(min=1, metavar="N", help="The most calls at once. By default it adapts.")
]
NoCache = Annotated[bool, Option("--no-cache", help="Call the model even where a reply is cached.")]
MaxCost = Annotated[
    float | None, Option(min=0, metavar="USD", help="Stop before spending more than this.")
]
Batch = Annotated[
    bool, Option("--batch", help="Use the provider's batch API: half price, within 24 hours.")
]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the work over a Ray cluster.")]
Force = Annotated[bool, Option("--force", help="Replace a definition file that exists.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
By = Annotated[list[str] | None, Option(metavar="FIELD", help="Also show figures by this field.")]
Metric = Annotated[
    str | None,
    Option(metavar="NAME", help="The metric that decides. Default: accuracy; mae for a scale."),
]
Mistakes = Annotated[int, Option(min=0, metavar="N", help="How many mistakes to list.")]
Outs = Annotated[
    list[Path] | None,
    Option(
        "--out",
        "-o",
        metavar="FILE",
        help="Also write .json (summary), .jsonl or .csv (each case), .html, .md or .xml (JUnit).",
    ),
]
Text = Annotated[
    list[str] | None,
    Argument(metavar="[TEXT]", help="The text, or NAME=VALUE for each of several inputs."),
]
Inputs = Annotated[
    list[str] | None, Option("--input", "-i", metavar="NAME=VALUE", help="A named input.")
]


def decision_from(
    reference: str, model: str | None = None, reason: bool | None = None
) -> "Decision":
    from faircall.pipeline.decision import load

    decision = load(reference)
    changes: dict[str, Any] = {"model": model, "reason": reason}
    changes = {key: value for key, value in changes.items() if value is not None}
    return decision.replace(**changes) if changes else decision


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    """Read NAME=VALUE arguments."""
    if bad := [text for text in given or () if "=" not in text]:
        raise InputError(f'{option} takes NAME=VALUE, but got "{bad[0]}".')
    found: dict[str, str] = {}
    for name, _, value in (text.partition("=") for text in given or ()):
        if found.setdefault(name, value) != value:
            raise InputError(f'{option} gives "{name}" two values. Keep one.')
    return found


def given_inputs(
    decision: "Decision", text: list[str] | None, named: list[str] | None
) -> dict[str, str]:
    """The inputs on a command line. A lone input is taken as it stands, `=` and all."""
    if text and len(decision.inputs) == 1:
        text = [f"{decision.inputs[0]}={' '.join(text)}"]
    elif text and not all(word.partition("=")[0] in (*decision.inputs, "context") for word in text):
        example = " ".join(f'{name}="..."' for name in decision.inputs)
        raise InputError(f"{decision.name} has several inputs. Name them: {example}")
    return pairs("--input", [*(named or ()), *(text or ())])
