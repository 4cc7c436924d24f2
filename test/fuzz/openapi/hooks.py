"""Steers schemathesis towards tables that exist, and keeps its requests inside the lake."""

import re
import zlib
from urllib.parse import unquote

import schemathesis

# What could name an address, another engine, or a path outside the lake.
LEAVES_LAKE = re.compile(r"location|athena|://|\.\.|^[/~]|['\"`]\s*[/~]", re.IGNORECASE)
STATEMENTS = ["FROM t", "SELECT $1", "FROM t WHERE id = $id", "INSERT INTO t (id) VALUES (3)", "SHOW TABLES"]


def confined(value):
    if isinstance(value, dict):
        return {confined(key): confined(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [confined(part) for part in value]
    if isinstance(value, bytes):
        return b"x" if LEAVES_LAKE.search(value.decode("latin-1")) else value
    if isinstance(value, str) and LEAVES_LAKE.search(unquote(value)):
        return "x"
    return value


@schemathesis.hook
def before_call(context, case, kwargs):
    # A made-up name or statement would nearly always be refused at the first check. The case fixes the choice.
    json = case.body if isinstance(case.body, dict) else {}
    choice = zlib.crc32(ascii([case.path_parameters, case.query, json]).encode())
    if choice % 4 > 0:
        if "table" in (case.path_parameters or {}):
            case.path_parameters["table"] = "t"
        if isinstance(json.get("sql"), str):
            json["sql"] = STATEMENTS[choice % len(STATEMENTS)]
    case.path_parameters = confined(case.path_parameters)
    case.query = confined(case.query)
    case.body = confined(case.body)
