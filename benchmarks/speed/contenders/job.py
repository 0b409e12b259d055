"""What every contender is given: the cases and the rubric in the working folder.

Each prints one JSON object last, with `verdicts`: how many cases got the server's score of 4.
"""

import json
from collections.abc import Iterable
from pathlib import Path

DEFINITION = json.loads(Path("judge.yaml").read_text())
MODEL = DEFINITION["model"].removeprefix("openai/")
RUBRIC = DEFINITION["instructions"]
CASES = [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]
AT_ONCE = 128
"""For the loops that have no runner to choose for them."""


def finish(scores: Iterable[object]) -> None:
    print(json.dumps({"verdicts": sum(score == 4 for score in scores)}))
