"""Spells the rows that any Iceberg reader gives in one way, so that they can be compared with Siltlake's."""

import json
from array import array
from datetime import timezone

import pyarrow as pa
import pyarrow.parquet as pq
from snippets import spelled


def plain(value, kind):
    if value is None:
        return None
    if pa.types.is_map(kind):
        pairs = value.items() if isinstance(value, dict) else value
        return sorted([plain(key, kind.key_type), plain(item, kind.item_type)] for key, item in pairs)
    if pa.types.is_struct(kind):
        items = [value[field.name] for field in kind] if isinstance(value, dict) else value
        return [plain(item, field.type) for item, field in zip(items, kind, strict=True)]
    if pa.types.is_list(kind):
        return [plain(item, kind.value_type) for item in value]
    if pa.types.is_timestamp(kind) and kind.tz and not value.tzinfo:
        return spelled(value.replace(tzinfo=timezone.utc))
    if pa.types.is_float32(kind):
        return spelled(array("f", [value])[0])
    return spelled(bytes(value) if isinstance(value, bytearray) else value)


def compared(path, names, rows):
    """`path` is a Parquet file of Siltlake's answer. `names` and `rows` are the reader's."""
    ours = pq.read_table(path)
    kind = pa.struct(ours.schema)

    def result(names, rows):
        return {"names": names, "rows": sorted(json.dumps(plain(row, kind), ensure_ascii=False) for row in rows)}

    return {"ours": result(ours.column_names, ours.to_pylist()), "theirs": result(names, rows)}


def by_pyiceberg(catalog, table, snapshot, where):
    from pyiceberg.catalog.rest import RestCatalog

    loaded = RestCatalog("silt", uri=catalog["uri"], token=catalog["token"]).load_table(table)
    # Its filters have no typed constants.
    row_filter = where.replace("DATE '", "'") if where else "true"
    found = loaded.scan(snapshot_id=snapshot, row_filter=row_filter).to_arrow()
    return found.column_names, found.to_pylist()
