"""faircall prompt"""

from typing import Annotated

from faircall.cli import options as o
from faircall.cli.output import print_json, say
from faircall.cli.parameters import Option
from faircall.pipeline.pipeline import chat_backend
from faircall.pipeline.prompts import prompt_text
from faircall.report.words import inert


def command(
    definition: o.Def,
    text: o.Text = None,
    named: o.Inputs = None,
    model: o.Model = None,
    reason: o.Reason = None,
    as_json: Annotated[
        bool, Option("--json", "--request", help="Print the exact request, as JSON.")
    ] = False,
) -> None:
    """Calls no model."""
    decision = o.decision_from(definition, model, reason)
    if decision.shape.needs_model and not chat_backend(decision):
        say(f"{decision.model.name} is sent no prompt. This is what a chat model would get.")
        decision = decision.replace(model="openai/gpt-6-luna")
    placeholders = {name: f"{{{name}}}" for name in decision.inputs}
    case = decision.case(None, **placeholders | o.given_inputs(decision, text, named))
    if as_json:
        print_json(decision.request_body(case))
    else:
        print(inert(prompt_text(decision, case)))
