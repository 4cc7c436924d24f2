"""DuckDB, Spark and Trino as readers of an Iceberg REST catalog, for engines.test.ts."""

import json
import os
from functools import cache
from importlib.resources import files

import duckdb
import trino
from pyspark.sql import SparkSession
from snippets import serve


@cache
def in_duckdb(uri, token):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "extension_directory": "extensions"})
    for name in ["avro", "httpfs", "iceberg"]:
        [path] = files(f"duckdb_extension_{name}").glob("**/*.duckdb_extension")
        connection.install_extension(str(path))
        connection.load_extension(name)
    connection.sql(f"ATTACH '' AS silt (TYPE iceberg, ENDPOINT '{uri}', TOKEN '{token}')")
    return connection


def by_duckdb(catalog, table, snapshot, where):
    at = f"AT (VERSION => {snapshot})" if snapshot else ""
    name = table.replace("main.", '"lake.main".')
    found = in_duckdb(**catalog).sql(f"FROM silt.{name} {at} WHERE {where or 'true'}").to_arrow_table()
    return found.column_names, found.to_pylist()


@cache
def in_spark(uri, token):
    settings = {
        **json.loads(os.environ["SPARK_SETTINGS"]),
        "spark.sql.catalog.silt": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.silt.type": "rest",
        "spark.sql.catalog.silt.uri": uri,
        "spark.sql.catalog.silt.token": token,
        "spark.sql.catalog.silt.rest-metrics-reporting-enabled": "false",
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def by_spark(catalog, table, snapshot, where):
    at = f"VERSION AS OF {snapshot}" if snapshot else ""
    found = in_spark(**catalog).sql(f"SELECT * FROM silt.{table} {at} WHERE {where or 'true'}")
    return found.columns, found.collect()


def by_trino(catalog, table, snapshot, where):
    at = f"FOR VERSION AS OF BIGINT '{snapshot}'" if snapshot else ""
    cursor = trino.dbapi.connect(host="127.0.0.1", port=catalog["port"], user="test", timezone="UTC").cursor()
    rows = cursor.execute(f"SELECT * FROM silt.{table} {at} WHERE {where or 'true'}").fetchall()
    return [column[0] for column in cursor.description], rows


serve(globals())
