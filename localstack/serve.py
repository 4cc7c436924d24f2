"""Runs ministack until stdin closes, so that it and its functions never outlive the process that started them."""

import os
import signal
import sys
import threading

from ministack import app
from ministack.core import iam_actions
from ministack.services.cloudformation import provisioners


def end_with_parent():
    sys.stdin.read()
    os.killpg(os.getpid(), signal.SIGKILL)


def alarm_without_math(name, props, record=provisioners._cw_metric_alarm_record):
    """ministack refuses an alarm on a sum of metrics, so here it watches the first of them."""
    metrics = [query["MetricStat"]["Metric"] for query in props.get("Metrics", []) if "MetricStat" in query]
    return record(name, {**props, **metrics[0], "Metrics": None} if metrics else props)


def action_as_on_aws(*request, extract=iam_actions.extract_iam_action):
    """IAM has no actions for SQS's batch calls: sqs:SendMessage covers SendMessageBatch, and so on."""
    action = extract(*request)
    return action.removesuffix("Batch") if action and action.startswith("sqs:") else action


provisioners._cw_metric_alarm_record = alarm_without_math
iam_actions.extract_iam_action = action_as_on_aws

# The stack's policies deny requests without TLS. Loopback HTTP stands in for it here.
pin_request_origin = app.pin_request_origin
app.pin_request_origin = lambda address, _is_secure: pin_request_origin(address, True)

threading.Thread(target=end_with_parent, daemon=True).start()
app.main()
