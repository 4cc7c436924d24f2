"""delta-rs and pyarrow, for peer.ts."""

from datetime import date, datetime  # For the snippets, as are Decimal, feather, pq and write_deltalake.
from decimal import Decimal

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from snippets import serve, spelled


def plain(value, kind):
    if value is None:
        return None
    if pa.types.is_map(kind):
        return {plain(key, kind.key_type): plain(item, kind.item_type) for key, item in value}
    if pa.types.is_struct(kind):
        return {field.name: plain(value[field.name], field.type) for field in kind}
    if isinstance(value, list):
        return [plain(item, kind.value_type) for item in value]
    return spelled(value)


def rows(table):
    return [plain(row, pa.struct(table.schema)) for row in table.to_pylist()]


def query(path, sql, version=None):
    builder = QueryBuilder().register("t", DeltaTable(path, version=version))
    return pa.table(builder.execute(sql).read_all())


serve(globals())
