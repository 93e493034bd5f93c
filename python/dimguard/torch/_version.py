"""Refuses a PyTorch that has not been tested, before anything private is imported from it.

A capture is sound only if it sees all of PyTorch's assumptions, and each release changes some.
"""

import re

import torch

from dimguard._errors import UnsupportedError

OLDEST, NEWEST = (2, 10), (2, 14)


def expect_supported(version: str) -> None:
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if not OLDEST <= release <= NEWEST:
        oldest, newest = ("{}.{}".format(*each) for each in (OLDEST, NEWEST))
        raise UnsupportedError(
            f"dimguard.torch works with PyTorch {oldest} to {newest}, and this is {version}"
        )


expect_supported(torch.__version__)
