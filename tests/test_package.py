import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_wheel_holds_every_file_and_runs_the_main_job(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", str(ROOT))
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")
        packed = set(wheel.namelist())
    files = [f for f in (ROOT / "src").rglob("*") if f.is_file() and "__pycache__" not in f.parts]
    assert {file.relative_to(ROOT / "src").as_posix() for file in files} <= packed
    site = str(tmp_path / "site")
    assert python("-c", "import faircall; print(faircall.__file__)", PYTHONPATH=site).startswith(
        site
    )
    found = json.loads(python("-m", "faircall", "eval", "web-search", "--json", PYTHONPATH=site))
    assert found["count"] >= 400
    assert found["metrics"]["accuracy"]["low"] > found["baseline"]["metrics"]["accuracy"]


def test_importing_and_help_load_nothing_heavy():
    script = (
        "import contextlib, sys, threading, faircall.cli\n"
        "with contextlib.suppress(SystemExit): faircall.cli.main(['--help'])\n"
        "print(threading.active_count(), *sys.modules)"
    )
    threads, *modules = python("-c", script).splitlines()[-1].split()
    assert threads == "1"
    assert {"aiohttp", "numpy", "rich", "sklearn", "msgspec", "dotenv"}.isdisjoint(modules)
    assert list(Path().iterdir()) == []
