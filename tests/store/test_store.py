import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import faircall
from faircall.core.errors import StoreError
from tests.numbered import cases, rightly
from tests.samples import FIXTURES, JUDGE, ROOT


def run_sql(script):
    Path(".faircall").mkdir(exist_ok=True)
    with closing(sqlite3.connect(".faircall/faircall.db")) as connection:
        connection.executescript(script)


def test_a_store_of_version_1_keeps_opening(provider):
    run_sql((FIXTURES / "store-version-1.sql").read_text())
    old = faircall.load_run("0a1b")
    assert (old.exact_match_count, old.failure_count, old.error_count) == (1, 1, 1)
    assert old.failures[0].verdict.reason == "Glowing."
    assert old.metrics["mae"].value == (0 + 3) / 2
    provider.respond(rightly)
    new = faircall.evaluate(faircall.load(JUDGE), cases(2), store=".faircall")
    assert [faircall.load_run(name).id for name in ("last", "last~1")] == [new.id, old.id]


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


def test_a_new_store_keeps_itself_out_of_git_and_an_old_folder_is_left_alone():
    with faircall.Store("new"), faircall.Store("."):
        assert Path("new/.gitignore").read_text() == "*\n"
        assert not Path(".gitignore").exists()


def test_the_manual_names_every_table_and_column():
    manual = (ROOT / "docs" / "store.md").read_text()
    sections = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", manual, re.M | re.S))
    with faircall.Store() as store:
        columns = store.database.query(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
        )
    assert {table for table, _ in columns} == set(sections)
    assert [(t, name) for t, name in columns if f"| `{name}` |" not in sections[t]] == []
