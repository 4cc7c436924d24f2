"""The official Delta Sharing client, for peer.ts."""

import json
from datetime import datetime, timezone

import delta_sharing
import pyarrow as pa
from requests import HTTPError
from snippets import serve, spelled


def saved(profile):
    with open("profile.share", "w") as file:
        json.dump(profile, file)
    return "profile.share"


def text(value):
    """The client gives an instant in a partition column no zone."""
    is_naive = isinstance(value, datetime) and not value.tzinfo
    return str(spelled(value.replace(tzinfo=timezone.utc) if is_naive else value))


def rows(frame):
    """The rows as text, in sorted order."""
    records = pa.Table.from_pandas(frame.drop(columns="_commit_timestamp", errors="ignore")).to_pylist()
    return sorted(" ".join(text(value) for value in record.values()) for record in records)


def tables(profile):
    return [f"{t.share}.{t.schema}.{t.name}" for t in delta_sharing.SharingClient(saved(profile)).list_all_tables()]


def read(profile, table, **options):
    return rows(delta_sharing.load_as_pandas(f"{saved(profile)}#{table}", **options))


def changes(profile, table, **options):
    return rows(delta_sharing.load_table_changes_as_pandas(f"{saved(profile)}#{table}", **options))


def refusal(call, *arguments, **options):
    """The status of a call that the server must refuse."""
    try:
        return call(*arguments, **options)
    except HTTPError as error:
        return error.response.status_code


serve(globals())
