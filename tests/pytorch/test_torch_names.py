from public_names import expect_promises_kept

import dimguard.torch


def test_released_names():
    expect_promises_kept(dimguard.torch)
