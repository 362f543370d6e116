"""Keeps these tests away from any debug server that the machine is set up to use."""

import pytest


@pytest.fixture(autouse=True)
def no_debug_servers(monkeypatch):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
