"""A load by polars or chdb: `load-peers.py PEER JSON`. Each writes Snappy, as we do, and uses a table's types where it exists."""

import json
import os
import sys


def by_polars(table, file, isNew):
    import polars as pl

    # Without these, polars would look for credentials and for the bucket's region.
    names = ["AWS_ENDPOINT_URL", "AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ALLOW_HTTP"]
    storage = {name.lower(): os.environ[name] for name in names} if table.startswith("s3://") else None
    access = {"storage_options": storage, "credential_provider": None}
    if file.endswith(".parquet"):
        rows = pl.scan_parquet(file)
    elif isNew:
        rows = pl.scan_csv(file, try_parse_dates=True)
    else:
        schema = pl.scan_delta(table, **access).collect_schema()
        rows = pl.scan_ndjson(file, schema=schema) if file.endswith(".jsonl") else pl.scan_csv(file, schema_overrides=schema)
    rows.sink_delta(table, mode="append", **access)


def by_chdb(table, file, isNew):
    from chdb.session import Session

    # It keeps a table only under the working folder.
    table = os.path.realpath(table)
    os.makedirs(table, exist_ok=True)
    os.chdir(table)
    quoted = lambda text: "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
    session = Session()
    session.query(
        """SET allow_delta_lake_writes = 1, allow_delta_lake_create_table = 1, date_time_input_format = 'best_effort',
        session_timezone = 'UTC', output_format_parquet_compression_method = 'snappy', output_format_parquet_write_bloom_filter = 0"""
    )
    form = {"jsonl": "JSONEachRow", "parquet": "Parquet"}.get(file.rpartition(".")[2], "CSVWithNames")
    rows = f"SELECT * FROM file({quoted(file)}, {form})"
    target = f"CREATE TABLE t ENGINE = DeltaLakeLocal({quoted(table)}) AS" if isNew else f"INSERT INTO FUNCTION deltaLakeLocal({quoted(table)})"
    session.query(f"{target} {rows}")


{"polars": by_polars, "chdb": by_chdb}[sys.argv[1]](**json.loads(sys.argv[2]))
