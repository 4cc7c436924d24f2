"""Runs snippets for peer.ts: one JSON request a line on stdin, one JSON answer a line on stdout."""

import ast
import base64
import json
import math
import os
import re
import sys
import traceback
from datetime import datetime, timezone
from decimal import Decimal

# Whatever an engine prints goes to stderr, where it cannot pass for an answer.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def spelled(value):
    """A scalar as Siltlake's JSON spells it, with numbers as text so that no digit is lost."""
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, datetime):
        utc = value.astimezone(timezone.utc).replace(tzinfo=None) if value.tzinfo else value
        return utc.isoformat(timespec="microseconds").rstrip("0").rstrip(".") + ("Z" if value.tzinfo else "")
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def run(scope, code, variables):
    scope = {**scope, **variables}
    tree = ast.parse(code)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(tree, "<snippet>", "exec"), scope)
    return eval(compile(ast.fix_missing_locations(ast.Expression(last)), "<snippet>", "eval"), scope)


def serve(scope):
    for line in sys.stdin:
        try:
            answer = json.dumps({"value": run(scope, **json.loads(line))})
        except BaseException:  # A Rust panic is no Exception.
            without_java_frames = re.sub(r"\n\tat .*", "", traceback.format_exc())
            answer = json.dumps({"error": without_java_frames})
        print(answer, file=answers, flush=True)
