"""Every test here runs on both back ends. The seeds are fixed, so statistics cannot flicker."""

import functools

import pytest


@pytest.fixture(params=["cpu", "opencl:cpu"])
def start(start, request):
    return functools.partial(start, data_gen_device=request.param)
