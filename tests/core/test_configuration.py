import json
import tomllib
from pathlib import Path

import boto3
import pytest
from moto import mock_aws
from pydantic import TypeAdapter

from campussync.cli.config import read_document
from campussync.core import database
from campussync.core.config import secrets
from campussync.core.config.configuration import Configuration
from campussync.core.config.settings import ScheduleExpression
from campussync.core.errors import BadInput, PermanentError
from campussync.operations.config import validate
from tests.support.transcripts import TABLE


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"transcript": TABLE}, "unknown key 'transcript'; did you mean 'transcripts'"),
        ({"transcripts": TABLE | {"max_inflight": 3}}, "did you mean 'max_in_flight'"),
        ({"transcripts": TABLE | {"max_in_flight": 0}}, "transcripts.max_in_flight: Input should be greater"),
        ({"transcripts": TABLE | {"token_url": "http://example.edu"}}, "token_url: must use https"),
        ({"transcripts": TABLE | {"client_secret": "hunter2"}}, "client_secret: must be secretsmanager:NAME"),
        ({"transcripts": {}}, "transcripts.exchange_url: is required"),
        ({}, "is empty, which would turn every flow off"),
        ({"timezone": "Pacific"}, "timezone: must be an IANA time zone"),
    ],
)
def test_a_fault_is_named_without_its_value(document, message, monkeypatch):
    monkeypatch.delenv("CAMPUSSYNC_LOCAL", raising=False)
    with pytest.raises(BadInput, match=message) as raised:
        validate(Configuration(document, {}))
    assert "hunter2" not in str(raised.value)


def test_a_file_from_windows_reads_like_a_clean_one(tmp_path):
    (file := tmp_path / "c.toml").write_bytes(b'\xef\xbb\xbftimezone = "UTC"\r\n')
    assert read_document(file) == {"timezone": "UTC"}
    file.write_text('timezone = "UTC"', encoding="utf-16")
    with pytest.raises(BadInput, match="Save it as UTF-8"):
        read_document(file)


def test_a_bad_push_leaves_the_configuration_as_it_was(stack, tmp_path):
    version = stack.configure()["version"]
    (file := tmp_path / "c.toml").write_text("[transcripts]\nexchange = 1\n")
    result = stack.cli("config", "push", file)
    assert result.returncode == 2
    assert "did you mean 'exchange_url'" in result.stderr
    assert stack.configure()["version"] == version


def test_what_is_pulled_can_be_pushed_back(stack, tmp_path):
    stack.configure()
    before = stack.call("config.show")
    assert tomllib.loads(stack.cli("config", "show").stdout) == before["document"]
    (tmp_path / "c.toml").write_text('timezone = "UTC"')
    said = " ".join(stack.cli("config", "push", tmp_path / "c.toml").stdout.split())
    assert all(words in said for words in ("turned off backfill, ods", f"--version {before['version']}"))
    pull = "config", "pull", tmp_path / "mine", "--version", str(before["version"])
    assert [stack.cli(*pull).returncode for _ in range(2)] == [0, 2]
    assert stack.cli("config", "push", tmp_path / "mine/campussync.toml").returncode == 0
    after = stack.call("config.show")
    before["document"]["ods"]["composites"] = "composites"
    assert (after["document"], after["files"]) == (before["document"], before["files"])
    assert after["files"]["ods.composites"]


def test_a_rotated_secret_is_read_again_on_request(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")  # moto intercepts calls by their AWS address; none leaves the process.
    with mock_aws():
        manager = boto3.client("secretsmanager")
        manager.create_secret(Name="campussync/x", SecretString="old")
        assert secrets.reveal("secretsmanager:campussync/x") == "old"
        manager.put_secret_value(SecretId="campussync/x", SecretString="new")
        assert secrets.reveal("secretsmanager:campussync/x", fresh=True) == "new"
        with pytest.raises(PermanentError, match="campussync/missing"):
            secrets.reveal("secretsmanager:campussync/missing")


def test_a_database_secret_may_be_rds_json():
    secret = json.dumps({"host": "db", "port": 5432, "username": "u", "password": "p@ss", "engine": "postgres"})
    assert database.connection_parameters(secret).items() >= {"host": "db", "user": "u", "password": "p@ss"}.items()


@pytest.mark.parametrize(
    ("typed", "sent"),
    [(" Rate ( 5  Minutes )", "rate(5 minutes)"), ("CRON(0 10 ? * mon *)", "cron(0 10 ? * MON *)"), ("Off", "off")],
)
def test_a_schedule_goes_to_eventbridge_in_its_own_spelling(typed, sent):
    assert TypeAdapter(ScheduleExpression).validate_python(typed) == sent


def test_an_endless_file_is_refused():
    with pytest.raises(BadInput, match="larger than the limit"):
        read_document(Path("/dev/zero"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a" + ".a" * 40_000 + " = 1", "dotted parts"),
        ("[a" + ' . "b.\\""' * 3000 + "]", "dotted parts"),
        ("retention_days = " + "9" * 5000, "too long"),
        ("retention_days = 0x" + "f" * 5000, "too long"),
        ("retention_days = nan", "not a number"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=range(6),
)
def test_a_file_that_no_one_would_write_is_refused_with_its_cause(tmp_path, text, cause):
    (file := tmp_path / "campussync.toml").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_document(file)
