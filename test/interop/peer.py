"""Runs snippets for peer.ts: one JSON request a line on stdin, one JSON answer a line on stdout."""

import ast
import base64
import json
import math
import sys
import traceback
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.feather as feather  # For the snippets, as are pq and write_deltalake.
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder, write_deltalake


def plain(value, kind):
    """A value as Siltlake's JSON spells it, with numbers as text so that no digit is lost."""
    if value is None or isinstance(value, (bool, str)):
        return value
    if pa.types.is_map(kind):
        return {plain(key, kind.key_type): plain(item, kind.item_type) for key, item in value}
    if pa.types.is_struct(kind):
        return {field.name: plain(value[field.name], field.type) for field in kind}
    if isinstance(value, list):
        return [plain(item, kind.value_type) for item in value]
    if isinstance(value, datetime):
        utc = value.astimezone(timezone.utc).replace(tzinfo=None) if value.tzinfo else value
        return utc.isoformat(timespec="microseconds").rstrip("0").rstrip(".") + "Z"
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def rows(table):
    return [plain(row, pa.struct(table.schema)) for row in table.to_pylist()]


def query(path, sql, version=None):
    builder = QueryBuilder().register("t", DeltaTable(path, version=version))
    return pa.table(builder.execute(sql).read_all())


def run(code, variables):
    scope = {**globals(), **variables}
    tree = ast.parse(code)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(tree, "<snippet>", "exec"), scope)
    return eval(compile(ast.fix_missing_locations(ast.Expression(last)), "<snippet>", "eval"), scope)


for line in sys.stdin:
    try:
        answer = json.dumps({"value": run(**json.loads(line))})
    except BaseException:  # A Rust panic is no Exception.
        answer = json.dumps({"error": traceback.format_exc()})
    print(answer, flush=True)
