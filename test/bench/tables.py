"""Untimed work on tables, by delta-rs: `tables.py TASK JSON`."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as csv
from deltalake import DeltaTable, QueryBuilder, convert_to_deltalake, write_deltalake


ORDERS = ["customer", "substr(sku, 5)", "round(amount * 100)", "quantity", "paid", "CAST(day AS INT)", "to_unixtime(placed_at)"]
REVIEWS = [
    *(f"coalesce(ascii(md5({text})) * octet_length({text}), -1)" for text in ["author", "title", "body"]),
    "coalesce(rating, -1)",
    "coalesce(round(price_change * 100), 99999)",
    "to_unixtime(posted_at)",
]


def digest(table, firstId):
    """The row count, then sums that tie every column's values to their ids."""
    held = DeltaTable(table)
    columns = REVIEWS if any(field.name == "body" for field in held.schema().fields) else ORDERS
    sums = ", ".join(f"sum(CAST({column} AS BIGINT) % 1000003 * (id % 997 + 1))" for column in columns)
    sql = f"SELECT count(*), sum(id), {sums} FROM t WHERE id >= {firstId}"
    result = pa.table(QueryBuilder().register("t", held).execute(sql).read_all())
    return [str(column[0]) for column in result.columns]


def fill(table, file, files):
    """A checkpointed table of `files` real files. They are copies of one, since a commit each would take hours."""
    write_deltalake(table, csv.read_csv(file))
    log = Path(table, "_delta_log")
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    first = next(action["add"] for action in actions if "add" in action)
    with open(log / f"{1:020}.json", "w") as commit:
        for number in range(1, files):
            name = f"copy-{number}.parquet"
            shutil.copyfile(Path(table, first["path"]), Path(table, name))
            print(json.dumps({"add": {**first, "path": name}}), file=commit)
    DeltaTable(table).create_checkpoint()


def arrow(file, out):
    """A CSV file as an Arrow stream, in the types that a Delta table has."""
    rows = csv.read_csv(file, convert_options=csv.ConvertOptions(column_types={"placed_at": pa.timestamp("us", "UTC")}))
    with pa.ipc.new_stream(out, rows.schema) as stream:
        stream.write_table(rows)


def convert(schema):
    """Makes a Delta table of each folder of Parquet files, in place."""
    for table in Path(schema).iterdir():
        convert_to_deltalake(table)


def files(table, onlyVersion=None):
    """The count and a hash of the live files with their statistics. `onlyVersion` deletes the log before it."""
    if onlyVersion is not None:
        for entry in Path(table, "_delta_log").iterdir():
            if entry.name < f"{onlyVersion:020}":
                entry.unlink()
    adds = pa.table(DeltaTable(table).get_add_actions(flatten=True)).sort_by("path")
    text = pa.BufferOutputStream()
    csv.write_csv(adds, text)
    return [adds.num_rows, hashlib.sha256(text.getvalue()).hexdigest()]


TASKS = {"digest": digest, "fill": fill, "arrow": arrow, "convert": convert, "files": files}
print(json.dumps(TASKS[sys.argv[1]](**json.loads(sys.argv[2]))))
