"""Prints, for each URL, one JSON line of what psycopg, SQLAlchemy and pandas make of the table `every`."""

import json
import sys
import uuid

import pandas
import psycopg
import sqlalchemy
from psycopg.types.json import Json


def shown(rows):
    # Both formats give instants in UTC, but name that zone differently.
    return [[str(value) if hasattr(value, "tzinfo") else repr(value) for value in row] for row in rows]


def with_psycopg(url):
    with psycopg.connect(url, options="-c search_path=main -c TimeZone=UTC") as connection:
        query = "SELECT * FROM every ORDER BY id"
        rows = connection.execute(query).fetchall()
        found = {"text": shown(rows), "binary": shown(connection.cursor(binary=True).execute(query))}
        with connection.cursor("named") as cursor:
            cursor.itersize = 2
            found["cursor"] = shown(cursor.execute(query))
        with connection.cursor() as cursor:
            types = [column.type_code for column in cursor.execute(query).description]
            with cursor.copy(f"COPY ({query}) TO STDOUT (FORMAT binary)") as copy:
                copy.set_types(types)
                found["copy"] = shown(copy.rows())
        for mark in ("%t", "%b"):
            plain = [row[:-2] for row in rows]
            connection.execute("DELETE FROM written")
            connection.cursor().executemany(f"INSERT INTO written VALUES ({', '.join([mark] * len(plain[0]))})", plain)
            found[mark] = shown(connection.execute("SELECT * FROM written ORDER BY id"))
        found["others"] = [
            shown(connection.cursor(binary=binary).execute(
                "SELECT TIME '01:02:03.000004', INTERVAL '14 months -3 days 4 seconds', %s, %s::json",
                [uuid.UUID(int=2**127 + 5), Json([1])],
            ))
            for binary in (False, True)
        ]
        connection.rollback()
        return found


def with_sqlalchemy(url):
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), connect_args={"options": "-c search_path=main -c TimeZone=UTC"})
    inspector = sqlalchemy.inspect(engine)
    table = sqlalchemy.Table("every", sqlalchemy.MetaData(), autoload_with=engine)
    frame = pandas.read_sql(sqlalchemy.select(table).where(table.c.id < 9).order_by(table.c.id), engine, coerce_float=False)
    return {
        "tables": sorted(inspector.get_table_names()),
        "views": inspector.get_view_names(),
        "columns": [[column.name, repr(column.type), column.nullable, column.comment] for column in table.columns],
        "dtypes": [str(dtype) for dtype in frame.dtypes],
        "frame": shown(frame.itertuples(index=False)),
    }


for url in sys.argv[1:]:
    print(json.dumps({**with_psycopg(url), **with_sqlalchemy(url)}))
