import json

import pytest

from campussync.api import operations
from campussync.core.database import ledger
from campussync.flows.backfill import api as backfill
from campussync.flows.transcripts import api as transcripts

IAM = {"iam": {"userArn": "arn:aws:iam::000000000000:user/ada"}}
TOKEN = {"jwt": {"claims": {"client_id": "college", "exp": "1", "scope": " ".join(transcripts.REQUIRED_SCOPES)}}}


@pytest.mark.parametrize(
    ("app", "path", "authorizer", "is_quoted"),
    [
        (operations.app(), "/operations/flows.status", IAM, True),
        (backfill.app, "/backfill/records/1", IAM, False),
        (transcripts.app, "/transcriptTransfer/runs/1", TOKEN, False),
    ],
)
def test_only_an_operations_error_quotes_a_record(monkeypatch, app, path, authorizer, is_quoted):
    def fail(*arguments, **options):
        raise OSError("Failing row contains (Zzyzx).")

    monkeypatch.setattr(ledger, "borrow", fail)
    request = {"http": {"method": "GET" if authorizer is TOKEN else "POST"}, "stage": "$default"}
    event = {"rawPath": path, "headers": {}, "requestContext": request | {"authorizer": authorizer}}
    response = app.resolve(event, None)
    assert (response["statusCode"], "Zzyzx" in response["body"]) == (503, is_quoted)
    assert "Zzyzx" not in json.loads(response["body"])["errorMessage"]
