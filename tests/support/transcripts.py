"""The least that a [transcripts] table needs, for tests that call no service."""

URLS = dict.fromkeys(("exchange_url", "etranscript_url", "token_url"), "https://example.edu/x")
TABLE = {**URLS, "client_id": "first", "client_secret": "env:SECRET"}
