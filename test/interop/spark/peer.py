"""Delta on Spark, for session.ts. The JVM ends with this process."""

import json
import os
from array import array
from datetime import timezone

from delta.tables import DeltaTable, IdentityGenerator  # For the snippets.
from pyspark.sql import SparkSession
from snippets import serve, spelled

spark = SparkSession.builder.config(map=json.loads(os.environ["SPARK_SETTINGS"])).getOrCreate()
DeltaLog = spark._jvm.org.apache.spark.sql.delta.DeltaLog


def shortest(single):
    """Python holds a float as a double, in which 0.1 has eight digits more."""
    rounded = (float(f"{single:.{digits}g}") for digits in range(1, 10))
    return next((value for value in rounded if array("f", [value])[0] == single), single)


def plain(value, kind):
    if value is None:
        return None
    match kind.typeName():
        case "struct":
            return {field.name: plain(item, field.dataType) for field, item in zip(kind, value)}
        case "map":
            return {plain(key, kind.keyType): plain(item, kind.valueType) for key, item in value.items()}
        case "array":
            return [plain(item, kind.elementType) for item in value]
        case "timestamp":
            return spelled(value.replace(tzinfo=timezone.utc))
        case "variant":
            return json.loads(value.toJson(), parse_int=str, parse_float=str)
        case "float":
            return spelled(shortest(value))
    return spelled(value)


def rows(frame):
    return [plain(row, frame.schema) for row in frame.collect()]


def query(sql):
    return rows(spark.sql(sql))


def files_read(sql):
    return len(spark.sql(sql).inputFiles())


def log_of(path):
    return DeltaLog.forTable(spark._jsparkSession, path)


serve(globals())
