"""Run one contender as a whole process, and see what it took."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.speed.server import Conditions

HERE = Path(__file__).parent
OURS, BEFORE, FLOOR = "faircall", "faircall, before", "bare aiohttp"
PEERS = {
    "autoevals": "with_autoevals.py",
    "pydantic-evals": "with_pydantic_evals.py",
    "Inspect AI": "with_inspect.py",
}
WITH_A_RUNNER = ("pydantic-evals", "Inspect AI")

_JUDGE = {
    "model": "openai/gpt-4.1-mini",
    "instructions": "Rate from 1 to 5 how well the submission serves the task.",
    "inputs": ["task", "submission"],
    "scale": {1: "Wrong or beside the point.", 5: "Right and complete."},
    "cases": "cases.jsonl",
}


@dataclass(frozen=True)
class Measurement:
    contender: str
    cases: int
    verdicts: int
    requests: int
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def write_job(folder: Path, count: int) -> None:
    """Different cases, which make requests of about 3 kB."""
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(500)]
    passages = [" ".join(chance.choices(words, k=350)) for _ in range(100)]
    (folder / "judge.yaml").write_text(json.dumps(_JUDGE))
    with (folder / "cases.jsonl").open("w") as file:
        for number in range(count):
            case = {"task": f"Summarise report {number}.", "submission": chance.choice(passages)}
            print(json.dumps(case | {"expected": chance.choice([2, 3, 4, 4, 4, 5])}), file=file)


def peers_python(environment: Path) -> Path:
    """The Python of the peers' virtual environment, which is made if it is not there."""
    python = environment.absolute() / "bin" / "python"
    if not environment.exists():
        print(f"Installing the peers in {environment}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", HERE / "peers.txt"], check=True)
    return python


@contextmanager
def _server(conditions: Conditions) -> Iterator["subprocess.Popen[str]"]:
    command = [sys.executable, str(HERE / "server.py"), json.dumps(asdict(conditions))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        yield it


@dataclass(frozen=True)
class Bench:
    peers: Path | None
    """The peers' Python."""
    home: Path
    """Stands in for the user's home, so that what a tool keeps between runs starts empty."""
    before: Path | None = None
    """The `src` folder of an earlier checkout, to time beside this one."""

    def measure(
        self, contender: str, count: int, conditions: Conditions, *, cached: bool = False
    ) -> Measurement:
        """In a new folder, against a new server. If `cached`, it is the second run there."""
        with tempfile.TemporaryDirectory() as name, _server(conditions) as server:
            assert server.stdin and server.stdout
            write_job(folder := Path(name), count)
            environment = {
                "PATH": os.environ["PATH"],
                "HOME": str(self.home),
                "INSPECT_CACHE_DIR": str(folder / "cache"),
                "OPENAI_BASE_URL": f"http://127.0.0.1:{int(server.stdout.readline())}/v1",
                "OPENAI_API_KEY": "sk-benchmark-0123456789",
            }
            if contender in (OURS, BEFORE):
                source = self.before if contender == BEFORE else HERE.parents[1] / "src"
                # Each has a cache of its own, since they may keep other things under one name.
                cache = str(self.home / contender)
                environment |= {"PYTHONPATH": str(source), "XDG_CACHE_HOME": cache}
            requests = [0]
            for _ in range(1 + cached):
                command = self._command(contender, cached)
                seconds, cpu, peak, output = _timed(command, folder, environment)
                print(file=server.stdin, flush=True)
                requests.append(int(server.stdout.readline()))
            is_ours = contender in (OURS, BEFORE)
            verdicts = _stored_verdicts(folder) if is_ours else _last_line(output)
        made = requests[-1] - requests[-2]
        return Measurement(contender, count, verdicts, made, seconds, cpu, peak)

    def _command(self, contender: str, cached: bool) -> list[str]:
        if contender in (OURS, BEFORE):
            return [sys.executable, "-m", "faircall", "eval", "judge.yaml"]
        if contender == FLOOR:
            return [sys.executable, str(HERE / "contenders" / "with_aiohttp.py")]
        return [str(self.peers), str(HERE / "contenders" / PEERS[contender]), *["--cache"] * cached]


def _timed(
    command: list[str], folder: Path, environment: dict[str, str]
) -> tuple[float, float, float, str]:
    with (folder / "out").open("wb") as out, (folder / "err").open("wb") as err:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3):  # 3: some cases got no verdict, which is counted.
        raise RuntimeError(f"{' '.join(command)} failed:\n{(folder / 'err').read_text()[-2000:]}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return seconds, usage.ru_utime + usage.ru_stime, peak, (folder / "out").read_text()


def _last_line(output: str) -> int:
    return int(json.loads(output.splitlines()[-1])["verdicts"])


def _stored_verdicts(folder: Path) -> int:
    with closing(sqlite3.connect(folder / ".faircall" / "faircall.db")) as store:
        (count,) = store.execute(
            "SELECT count(*) FROM trials WHERE run = (SELECT max(number) FROM runs) "
            "AND json_extract(trial, '$.verdict.score') = 4"
        ).fetchone()
    return int(count)
