"""Runs every test on each server in SEENIT_TEST_SERVERS. `scripts/test-module` sets that up."""

import os
import re

import pytest
from harness import MODULE, Server

PROGRAMS = os.environ.get("SEENIT_TEST_SERVERS", "").splitlines()
if not (PROGRAMS and MODULE):
    raise pytest.UsageError("run these tests with scripts/test-module")


@pytest.fixture(params=PROGRAMS)
def start(request, tmp_path):
    """Starts servers, and afterwards checks that none of them panicked or refused its primary."""
    servers = []

    def start_server(*options, **more):
        servers.append(Server(request.param, tmp_path / str(len(servers)), *options, **more))
        return servers[-1]

    yield start_server
    for server in servers:
        server.kill()
    for server in servers:
        # RedisBloom's own AOF has the adds that a full filter refused.
        log = re.sub(".*AOF-loading-client: '-ERR non scaling filter is full.*", "", server.log())
        for symptom in ("panicked", "BUG REPORT", "== CRITICAL =="):
            assert symptom not in log, log


@pytest.fixture
def server(start):
    return start()
