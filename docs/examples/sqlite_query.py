# /// script
# requires-python = ">=3.9"
# dependencies = ["tabulate"]
# ///
"""Lets the model query an SQLite database, which is opened read-only."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from tabulate import tabulate

MOST_ROWS = 200
MANIFEST = {
    "name": "sqlite_query",
    "description": "Run a query on an SQLite file. Without `sql`, show its schema.",
    "parameters": {
        "type": "object",
        "properties": {"path": {"type": "string"}, "sql": {"type": "string"}},
        "required": ["path"],
    },
    "version": "1",
}


def invoke(path: str, sql: str = "select sql from sqlite_master where sql not null") -> str:
    uri = f"{Path(path).expanduser().resolve().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            cursor = database.execute(sql)
            rows = cursor.fetchmany(MOST_ROWS + 1)
    except sqlite3.Error as error:
        sys.exit(f"{path}: {error}")
    headers = [column[0] for column in cursor.description or []]
    table = tabulate(rows[:MOST_ROWS], headers, tablefmt="github", disable_numparse=True)
    return table + ("\n[more rows; use LIMIT and OFFSET]" if len(rows) > MOST_ROWS else "")


if __name__ == "__main__":
    if sys.argv[1:] == ["describe"]:
        print(json.dumps(MANIFEST))
    elif len(sys.argv) == 4 and sys.argv[1:3] == ["invoke", "--args-file"]:
        print(invoke(**json.loads(Path(sys.argv[3]).read_bytes())))
    else:
        sys.exit("usage: describe | invoke --args-file PATH")
