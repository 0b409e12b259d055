"""The floor: one request a case, with no retry, store or report."""

import asyncio
import json
import os

import aiohttp
from job import AT_ONCE, CASES, MODEL, RUBRIC, finish


async def main():
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=AT_ONCE)) as session:

        async def score(case):
            text = f"{case['task']}\n\n{case['submission']}"
            messages = [{"role": "system", "content": RUBRIC}, {"role": "user", "content": text}]
            async with session.post(url, json={"model": MODEL, "messages": messages}) as response:
                reply = await response.json()
            return json.loads(reply["choices"][0]["message"]["content"])["score"]

        finish(await asyncio.gather(*map(score, CASES), return_exceptions=True))


asyncio.run(main())
