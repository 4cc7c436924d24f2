"""`large-log.py JSON` writes a table with a long file list.

Each file holds the next 1,000 ids. Version 1 adds nearly all, each later one replaces a file, and delta-rs
checkpoints version 10. Only the files with an id from `firstId` to `lastId` are written.
"""

import json
import random
import sys
import uuid
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as parquet
from deltalake import DeltaTable

ROWS = 1000
CHECKPOINT = 10
START = datetime(2024, 1, 1, tzinfo=timezone.utc)
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "customer": pa.int64(),
        "sku": pa.string(),
        "amount": pa.float64(),
        "placed_at": pa.timestamp("us", "UTC"),
    }
)
dice = random.Random(1)


def bounds(number, side):
    """A file's lowest values for side 0, and its highest for side 1."""
    return {
        "id": number * ROWS + side * (ROWS - 1),
        "customer": 5_000_000_000 + side * 990_000 + dice.randrange(10_000),
        "sku": f"sku-{side * 4900 + dice.randrange(100):04}",
        "amount": (side * 99_000 + dice.randrange(1000)) / 100,
        "placed_at": START + timedelta(seconds=number * 60 + side * 59),
    }


def add(table, number, ids):
    name = f"part-00000-{uuid.UUID(int=dice.getrandbits(128), version=4)}-c000.snappy.parquet"
    low, high = bounds(number, 0), bounds(number, 1)
    size, nulls = dice.randrange(30_000, 40_000), dice.randrange(20)
    if low["id"] < ids.stop and high["id"] >= ids.start:
        rows = [{**(high if row % 2 else low), "id": low["id"] + row} for row in range(ROWS)]
        for row in rows[:nulls]:
            row["amount"] = None
        parquet.write_table(pa.Table.from_pylist(rows, SCHEMA), table / name)
        size = (table / name).stat().st_size
    null_count = {**dict.fromkeys(low, 0), "amount": nulls}
    stats = {"numRecords": ROWS, "minValues": low, "maxValues": high, "nullCount": null_count}
    return {
        "path": name,
        "partitionValues": {},
        "size": size,
        "modificationTime": int(high["placed_at"].timestamp() * 1000),
        "dataChange": True,
        "stats": json.dumps(stats, separators=(",", ":"), default=lambda at: f"{at:%Y-%m-%dT%H:%M:%S}.000Z"),
    }


def write(table, files, version, firstId=0, lastId=-1):
    table, ids = Path(table), range(firstId, lastId + 1)
    DeltaTable.create(table, SCHEMA)

    def commit(number, actions):
        with open(table / f"_delta_log/{number:020}.json", "w") as entry:
            entry.writelines(json.dumps(action) + "\n" for action in actions)

    oldest = [add(table, number, ids) for number in range(version - 1)]
    rest = (add(table, number, ids) for number in range(len(oldest), files))
    commit(1, ({"add": action} for actions in (oldest, rest) for action in actions))
    for index, old in enumerate(oldest):
        new = add(table, files + index, ids)
        removal = {"path": old["path"], "deletionTimestamp": new["modificationTime"], "dataChange": True}
        commit(index + 2, [{"remove": removal}, {"add": new}])
    DeltaTable(table, version=CHECKPOINT).create_checkpoint()


write(**json.loads(sys.argv[1]))
