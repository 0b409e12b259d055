"""pydantic-evals' LLMJudge, with one shared client, printing its summary."""

from job import CASES, MODEL, RUBRIC, finish
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import LLMJudge


async def submission(case):
    return case["submission"]


judge = LLMJudge(
    rubric=RUBRIC, model=OpenAIChatModel(MODEL), score={"evaluation_name": "score"}, assertion=False
)
cases = [Case(name=str(number), inputs=case) for number, case in enumerate(CASES)]
report = Dataset(name="speed", cases=cases, evaluators=[judge]).evaluate_sync(submission)
print(report.averages())
finish(1 + 4 * case.scores["score"].value for case in report.cases if "score" in case.scores)
