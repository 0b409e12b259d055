import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import faircall
from faircall.core.errors import StoreError
from tests.numbered import cases, rightly, write_job
from tests.samples import FIXTURES, JUDGE, ROOT


def run_sql(script):
    Path(".faircall").mkdir(exist_ok=True)
    with closing(sqlite3.connect(".faircall/faircall.db")) as connection:
        connection.executescript(script)


def query(sql):
    with closing(sqlite3.connect(".faircall/faircall.db")) as connection:
        return connection.execute(sql).fetchall()


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_of_each_version_keeps_opening(provider, version):
    run_sql((FIXTURES / f"store-version-{version}.sql").read_text())
    old = faircall.load_run("0a1b")
    assert (old.exact_match_count, old.failure_count, old.error_count) == (1, 1, 1)
    assert old.failures[0].verdict.reason == "Glowing."
    assert old.metrics["mae"].value == (0 + 3) / 2
    provider.respond(rightly)
    new = faircall.evaluate(faircall.load(JUDGE), cases(2), store=".faircall")
    assert [faircall.load_run(name).id for name in ("last", "last~1")] == [new.id, old.id]


def test_an_upgrade_keeps_every_row_that_a_query_could_read():
    run_sql((FIXTURES / "store-version-1.sql").read_text())
    queries = ("SELECT * FROM runs", "SELECT * FROM trials", "SELECT key, verdict FROM replies")
    before = list(map(query, queries))
    with faircall.Store() as store:
        assert all(store.cache().get(key) is not None for key, _ in before[2])
    assert list(map(query, queries)) == before
    assert query("PRAGMA user_version") == [(2,)]


def test_a_store_of_a_later_version_is_refused():
    run_sql("PRAGMA user_version = 999")
    with pytest.raises(StoreError, match="Upgrade faircall"):
        faircall.Store()


def test_a_damaged_store_is_named_and_left_as_it_is():
    Path(".faircall").mkdir()
    (file := Path(".faircall/faircall.db")).write_text(text := "Not a database. " * 100)
    with pytest.raises(StoreError, match="Move the damaged file away"):
        faircall.Store()
    assert file.read_text() == text


@pytest.mark.parametrize("own", [{}, {"notes.txt": "Mine."}, {".gitignore": "*.log"}, None])
def test_git_sees_the_users_files_and_none_of_the_stores(own):
    subprocess.run(["git", "init", "-q"], check=True)
    if own is not None:
        Path("home").mkdir()
    for name, text in (own or {}).items():
        Path("home", name).write_text(text)
    with faircall.Store("home"):
        status = subprocess.check_output(["git", "status", "--porcelain", "-uall"], text=True)
    assert set(re.findall("home/(.*)", status)) - {".gitignore"} == set(own or {}) - {".gitignore"}
    assert all(Path("home", name).read_text().startswith(t) for name, t in (own or {}).items())


@pytest.mark.parametrize("released", [False, True])
def test_only_the_owner_can_read_the_store(released):
    if released:
        run_sql((FIXTURES / "store-version-1.sql").read_text())
    with faircall.Store():
        modes = {f.name: f.stat().st_mode & 0o777 for f in Path(".faircall").glob("faircall.*")}
    assert modes == {f"faircall.db{side}": 0o600 for side in ("", "-wal", "-shm")}


def test_decide_needs_no_store(provider, cli, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("FAIRCALL_HOME", "file/home")
    provider.respond(rightly)
    result = cli("decide", write_job(1), "Review number 3", "--json")
    assert (result.status, result.json["score"]) == (0, 4)
    assert "without a cache" in result.err


def test_runs_share_their_cases_and_deleting_them_frees_the_space(cli):
    judge = faircall.load(JUDGE | {"model": lambda text: 1})
    long = [case | {"input": case["input"] + " word" * 2000} for case in cases(100)]
    runs = [faircall.evaluate(judge, long, store=".faircall").id for _ in range(5)]
    other = faircall.evaluate(judge, cases(3), store=".faircall").id
    file = Path(".faircall/faircall.db")
    listed = cli("runs", "--delete", runs[0], "--delete", "last~1", "--json").json
    assert [each["run"] for each in listed] == [other, runs[3], runs[2], runs[1]]
    assert 1_000_000 < file.stat().st_size < 1_500_000
    assert [trial.case.text for trial in faircall.load_run(runs[1]).trials] == [
        case["input"] for case in long
    ]
    assert [each["run"] for each in cli("runs", "--keep", 1, "--json").json] == [other]
    assert b"word word" not in file.read_bytes()
    assert faircall.load_run("last").count == 3


def test_nothing_is_deleted_if_one_run_is_unknown(cli):
    faircall.evaluate(faircall.load(JUDGE | {"model": lambda text: 1}), cases(2), store=".faircall")
    assert cli("runs", "--delete", "last", "--delete", "nonesuch").status == 2
    assert len(cli("runs", "--json").json) == 1


def test_the_manual_names_every_table_and_column():
    manual = (ROOT / "docs" / "store.md").read_text()
    sections = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", manual, re.M | re.S))
    with faircall.Store() as store:
        columns = store.database.query(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.name NOT LIKE 'sqlite%'"
        )
    assert {table for table, _ in columns} == set(sections)
    assert [(t, name) for t, name in columns if f"| `{name}` |" not in sections[t]] == []
