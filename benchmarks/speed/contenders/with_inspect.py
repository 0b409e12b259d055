"""Inspect AI, with its log. One failed case does not end the run. `--cache` turns its cache on."""

import re
import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer, stderr
from inspect_ai.solver import generate, system_message
from job import CASES, MODEL, RUBRIC, finish


@scorer(metrics=[mean(), stderr()])
def grade():
    async def score(state, target):
        return Score(value=int(re.search(r"GRADE: (\d)", state.output.completion)[1]))

    return score


task = Task(
    dataset=[Sample(input=f"{case['task']}\n\n{case['submission']}") for case in CASES],
    solver=[system_message(f"{RUBRIC} End with GRADE: n."), generate(cache="--cache" in sys.argv)],
    scorer=grade(),
)
(log,) = eval(
    task,
    model=f"openai/{MODEL}",
    model_args={"responses_api": False},
    display="plain",
    fail_on_error=False,
)
finish(score.value for each in log.reductions or () for score in each.samples)
