"""Runs ministack until stdin closes, so that it and its functions never outlive the process that started them."""

import dataclasses
import json
import os
import signal
import sys
import threading

from ministack import app
from ministack.core import iam_actions, iam_evaluator
from ministack.core.responses import get_account_id
from ministack.services import athena, cloudformation, s3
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


def resource_as_on_aws(service, method, path, headers, body, query, region, account, extract=iam_actions.extract_resource_arn):
    """IAM checks a call that names an Athena query against that query's workgroup."""
    execution = service == "athena" and athena._executions.get(json.loads(body or "{}").get("QueryExecutionId"))
    if execution:
        return f"arn:aws:athena:{region}:{account}:workgroup/{execution['WorkGroup']}"
    return extract(service, method, path, headers, body, query, region, account)


async def results_at_their_location(query_id, save=athena._save_query_results):
    """ministack names a query's result file, and then stores the result in a folder of that name."""
    settings = athena._executions.get(query_id)["ResultConfiguration"]
    location = settings["OutputLocation"]
    settings["OutputLocation"] = location.removesuffix(f"{query_id}.csv")
    try:
        await save(query_id)
    finally:
        settings["OutputLocation"] = location


def object_with_range(bucket, key, headers, query=None, get=s3._get_object):
    """ministack ignores Range where a request names a version."""
    status, answer, body = get(bucket, key, headers, query)
    span = status == 200 and "range" in headers and s3._parse_range(headers["range"], len(body))
    if not span:
        return status, answer, body
    part = body[span[0] : span[1] + 1]
    answer = {name: value for name, value in answer.items() if not name.lower().startswith("x-amz-checksum")}
    return 206, {**answer, "Content-Length": str(len(part)), "Content-Range": f"bytes {span[0]}-{span[1]}/{len(body)}"}, part


def match_with_variables(request, statements, effect, match=iam_evaluator._first_match):
    """ministack leaves the policy variable ${aws:userid} in a resource as it is."""
    user = request.principal_keys.get("aws:userid", "")
    filled = [
        dataclasses.replace(one, resources=[arn.replace("${aws:userid}", user) for arn in one.resources])
        if any("${" in arn for arn in one.resources)
        else one
        for one in statements
    ]
    return match(request, filled, effect)


def configure_with_lifecycle(name, props, old=None, configure=provisioners._s3_apply_configurations):
    """ministack drops a template's lifecycle rules. Their ids are kept here, since the guard knows a lake by them."""
    configure(name, props, old)
    rules = props.get("LifecycleConfiguration", {}).get("Rules", [])
    if rules:
        s3._bucket_lifecycle[name] = [{"ID": rule.get("Id"), "Status": rule["Status"]} for rule in rules]


def stack_id_for(arn):
    """ministack checks a call that names a stack against `stack/NAME/*`, where AWS takes the stack's id."""
    if ":cloudformation:" not in arn or not arn.endswith("/*"):
        return arn
    return (cloudformation._stacks.get(arn.split("/")[1]) or {}).get("StackId", arn)


allowed_calls = set()


def enforce_and_record(key, action, service, region, resource_arn="*", enforce=iam_evaluator.enforce, **more):
    """Lists each role's calls with its policy's verdict, for calls.ts. An allowed one is listed once."""
    resource_arn = stack_id_for(resource_arn)
    refusal = enforce(key, action, service, region, resource_arn, **more)
    caller = getattr(iam_evaluator.resolve_principal(key or "", get_account_id()), "arn", "")
    if ":assumed-role/" in caller and not isinstance(refusal, iam_evaluator.AuthError):
        call = {"role": caller.split("/")[1], "action": action, "resource": resource_arn, "isAllowed": refusal is None}
        line = json.dumps(call) + "\n"
        if line not in allowed_calls:
            with open("calls.jsonl", "a") as calls:
                calls.write(line)
        if refusal is None:
            allowed_calls.add(line)
    return refusal


iam_evaluator._first_match = match_with_variables
iam_evaluator.enforce = enforce_and_record
provisioners._s3_apply_configurations = configure_with_lifecycle
# ministack's validation takes a bucket that is to be imported for a clash of names. Creating one twice still fails.
provisioners.s3_bucket_name_conflict = lambda _name: None
athena._save_query_results = results_at_their_location
s3._get_object = object_with_range
provisioners._cw_metric_alarm_record = alarm_without_math
iam_actions.extract_iam_action = action_as_on_aws
iam_actions.extract_resource_arn = resource_as_on_aws

# The stack's policies deny requests without TLS. Loopback HTTP stands in for it here.
pin_request_origin = app.pin_request_origin
app.pin_request_origin = lambda address, _is_secure: pin_request_origin(address, True)

threading.Thread(target=end_with_parent, daemon=True).start()
app.main()
