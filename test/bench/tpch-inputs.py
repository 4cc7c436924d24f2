"""`tpch-inputs.py FOLDER` writes TPC-H at scale 1 as Parquet under tables/main/, and the queries beside it."""

import json
import subprocess
import sys
from pathlib import Path

import duckdb
import duckdb_extension_tpch

folder = Path(sys.argv[1])
generator = Path(sys.executable).with_name("tpchgen-cli")
# With --parts, each table gets a folder.
subprocess.run([generator, "parquet", "-s", "1", "--parts", "1", "-o", folder / "tables/main"], check=True)

duckdb.load_extension(str(next(Path(duckdb_extension_tpch.__file__).parent.rglob("*.duckdb_extension"))))
queries = duckdb.sql("SELECT query FROM tpch_queries() ORDER BY query_nr").fetchall()
(folder / "queries.json").write_text(json.dumps([query for (query,) in queries]))
