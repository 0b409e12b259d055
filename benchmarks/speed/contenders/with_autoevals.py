"""autoevals has no runner, so a bare loop drives its classifier, with one shared client."""

import asyncio

from autoevals import LLMClassifier
from job import AT_ONCE, CASES, MODEL, RUBRIC, finish
from openai import AsyncOpenAI


async def main():
    turns = asyncio.Semaphore(AT_ONCE)
    async with AsyncOpenAI() as client:
        judge = LLMClassifier(
            name="judge",
            prompt_template=RUBRIC + "\n\n{{input}}\n\n{{output}}",
            choice_scores={str(point): (point - 1) / 4 for point in range(1, 6)},
            model=MODEL,
            client=client,
        )

        async def score(case):
            async with turns:
                result = await judge.eval_async(input=case["task"], output=case["submission"])
            return 1 + 4 * result.score

        finish(await asyncio.gather(*map(score, CASES), return_exceptions=True))


asyncio.run(main())
