"""Signs Bedrock requests again with botocore, and checks their bodies against its model of Converse."""

import json
import sys

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.session import Session
from botocore.validate import validate_parameters

CONVERSE = Session().get_service_model("bedrock-runtime").operation_model("ConverseStream").input_shape


def check(head: str, body: str, secret: str) -> None:
    first, *lines = head.strip().split("\r\n")
    headers = dict(line.split(": ", 1) for line in lines)
    ours = headers["authorization"]
    names = ours.split("SignedHeaders=")[1].split(",")[0].split(";")
    assert {"host", *(name for name in headers if name.startswith("x-amz-"))} <= set(names), names
    signed = {name: headers[name] for name in names}
    request = AWSRequest("POST", f"http://{headers['host']}{first.split()[1]}", signed, body.encode())
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("ID", secret), "bedrock", "eu-west-1")
    assert headers["x-amz-content-sha256"] == signer.payload(request)
    theirs = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert ours.endswith(f"Signature={theirs}"), first
    validate_parameters({"modelId": "m", **json.loads(body)}, CONVERSE)


requests: list[dict[str, str]] = json.load(sys.stdin)
assert requests
for sent in requests:
    check(sent["head"], sent["body"], sys.argv[1])
print(f"{len(requests)} requests agree")
