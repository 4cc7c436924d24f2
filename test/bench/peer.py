"""The work of delta-rs: `peer.py TASK JSON`. A warm task prints its times in milliseconds."""

import json
import sys
import time

import pyarrow as pa
import pyarrow.csv as csv
from deltalake import DeltaTable, write_deltalake


def timed(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def ingest(table, file, streams=False):
    write_deltalake(table, csv.open_csv(file) if streams else csv.read_csv(file), mode="append")


def burst(table, source, files, warmUps):
    def load(path, names):
        ingest(path, f"{source}/{names[0]}")
        held = DeltaTable(path)
        for name in names[1:]:
            write_deltalake(held, csv.read_csv(f"{source}/{name}"), mode="append")

    load(f"{table}_warm_up", files[:warmUps])
    return [timed(lambda: load(table, files))]


def append(table, file, warmUps, appends):
    held = DeltaTable(table)
    rows = pa.ipc.open_stream(file).read_all()
    times = [timed(lambda: write_deltalake(held, rows, mode="append")) for _ in range(warmUps + appends)]
    return times[warmUps:]


print(json.dumps({"ingest": ingest, "burst": burst, "append": append}[sys.argv[1]](**json.loads(sys.argv[2]))))
