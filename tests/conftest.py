import pytest
from hypothesis import settings

from micrograd_bp.compiler.runtime import native

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(params=[8, 4, 2])
def width(request, monkeypatch):
    """Compile as for a host with vectors of this width."""
    monkeypatch.setattr(native, "host_width", lambda: request.param)
    return request.param
