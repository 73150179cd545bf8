"""Helpers that tests of every area share."""

import os

import pytest


def require(available, reason):
    """Skip without a real service, unless the environment says that it must be there."""
    if available:
        return
    if os.environ.get("STREAMLIN_REQUIRE_SERVICES") == "1":
        pytest.fail(reason)
    pytest.skip(reason)
