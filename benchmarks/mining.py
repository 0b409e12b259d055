"""Time and memory of `faircall mine --no-rank` on a generated log.

python -m benchmarks.mining [TURNS]
"""

import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TURNS_A_CHAT = 5
WORDS = ["price", "weather", "Lisbon", "today", "explain", "the", "train", "recipe", "when", "of"]


def chats(turns: int) -> Iterator[dict[str, Any]]:
    """OpenAI conversations in which every turn is distinct, and one in five searches."""
    rng = random.Random(0)
    for number in range(turns // TURNS_A_CHAT):
        messages: list[dict[str, Any]] = [{"role": "system", "content": "Be helpful."}]
        for turn in range(TURNS_A_CHAT):
            question = f"{' '.join(rng.choices(WORDS, k=12))} {number}?"
            messages.append({"role": "user", "content": question})
            if turn == number % TURNS_A_CHAT:
                function = {"name": "web_search", "arguments": json.dumps({"query": question})}
                call = {"id": "call_1", "type": "function", "function": function}
                messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": "call_1", "content": "Found."})
            messages.append({"role": "assistant", "content": " ".join(rng.choices(WORDS, k=50))})
        yield {"chat_id": f"chat-{number}", "created": 1_790_000_000 + number, "messages": messages}


def write_log(path: Path, turns: int) -> None:
    """JSON Lines, or for `.json` one array on one line."""
    start, between, end = ("[", ",", "]") if path.suffix == ".json" else ("", "\n", "\n")
    with path.open("w") as file:
        file.write(start)
        file.writelines(between * bool(n) + json.dumps(c) for n, c in enumerate(chats(turns)))
        file.write(end)


def measure(log: Path, out: Path) -> str:
    command = [sys.executable, "-m", "faircall", "mine", str(log), "--out", str(out), "--no-rank"]
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    if status:
        sys.exit("Mining failed.")
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    size = log.stat().st_size / 2**20
    return f"{log.name} ({size:.0f} MB): {seconds:.1f} s, {cpu:.1f} s of CPU, peak {peak:.0f} MB"


def main() -> None:
    turns = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    for name in ("log.jsonl", "log.json"):
        with tempfile.TemporaryDirectory() as folder:
            write_log(log := Path(folder, name), turns)
            print(measure(log, Path(folder, "cases.jsonl")), flush=True)


if __name__ == "__main__":
    main()
