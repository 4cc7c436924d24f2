"""The work of delta-rs: `peer.py TASK JSON`. A warm task prints its times in milliseconds, and any answer."""

import json
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as csv
from deltalake import DeltaTable, QueryBuilder, write_deltalake


def timed(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def ingest(table, file, streams=False, partitionBy=None):
    if file.endswith(".parquet"):
        import pyarrow.parquet

        rows = pyarrow.parquet.read_table(file)
    elif file.endswith(".jsonl"):
        import pyarrow.json

        # Its JSON reader has no dates.
        schema = pa.schema(DeltaTable(table).schema().to_arrow())
        stated = pa.schema(field.with_type(pa.timestamp("s")) if field.type == pa.date32() else field for field in schema)
        rows = pyarrow.json.read_json(file, parse_options=pyarrow.json.ParseOptions(stated)).cast(schema)
    elif "reviews" in Path(file).name:
        # Line ends in cells slow its reader, so it is told of them only where there are some.
        options = {"parse_options": csv.ParseOptions(newlines_in_values=True), "convert_options": csv.ConvertOptions(strings_can_be_null=True)}
        rows = csv.read_csv(file, **options)
    else:
        rows = csv.open_csv(file) if streams else csv.read_csv(file)
    write_deltalake(table, rows, mode="append", partition_by=partitionBy)


def burst(table, source, files, warmUps):
    from pyarrow.dataset import dataset

    def load(path, names):
        write_deltalake(path, dataset([f"{source}/{name}" for name in names], format="csv").to_table(), mode="append")

    load(f"{table}_warm_up", files[:warmUps])
    return {"timesMs": [timed(lambda: load(table, files))]}


def append(table, file, warmUps, appends):
    held = DeltaTable(table)
    rows = pa.ipc.open_stream(file).read_all()
    times = [timed(lambda: write_deltalake(held, rows, mode="append")) for _ in range(warmUps + appends)]
    return {"timesMs": times[warmUps:]}


def from_cold(table, warmUp, work):
    """Warms up on another table, then times the opening of this one along with the work."""
    work(DeltaTable(warmUp))
    start = time.perf_counter()
    held = DeltaTable(table)
    answer = work(held)
    return {"timesMs": [(time.perf_counter() - start) * 1000], "answer": answer}


def open_table(table, warmUp, filter):
    def names(held):
        return sorted(Path(uri).name for uri in held.file_uris(file_pruning_predicate=filter))

    return from_cold(table, warmUp, names)


def query(table, warmUp, sql):
    def rows(held):
        result = pa.table(QueryBuilder().register("t", held).execute(sql).read_all())
        return [list(map(str, row.values())) for row in result.to_pylist()]

    return from_cold(table, warmUp, rows)


def checkpoint(table, warmUp):
    return from_cold(table, warmUp, DeltaTable.create_checkpoint)


def tpch(folder):
    engine = QueryBuilder()
    for table in Path(folder, "tables/main").iterdir():
        engine.register(table.name, DeltaTable(table))

    def run(sql):
        start = time.perf_counter()
        result = engine.execute(sql).read_all()
        ms = (time.perf_counter() - start) * 1000
        return {"ms": ms, "rows": [list(map(str, row.values())) for row in pa.table(result).to_pylist()]}

    queries = json.loads(Path(folder, "queries.json").read_text())
    for sql in queries:
        run(sql)
    answer = [run(sql) for sql in queries]
    return {"timesMs": [sum(query["ms"] for query in answer)], "answer": answer}


TASKS = {"ingest": ingest, "burst": burst, "append": append, "open": open_table, "query": query, "checkpoint": checkpoint, "tpch": tpch}
print(json.dumps(TASKS[sys.argv[1]](**json.loads(sys.argv[2]))))
