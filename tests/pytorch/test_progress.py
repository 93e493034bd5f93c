"""The line that a long compile keeps on a terminal."""

import os
import pty
import select

import pytest
import torch

import dimguard.torch


@pytest.fixture
def screen(monkeypatch):
    """Gives one end of a terminal, and what makes the other standard error."""
    monkeypatch.setenv("TERM", "xterm")
    (near, far), saved = pty.openpty(), os.dup(2)
    yield near, lambda: os.dup2(far, 2)
    os.dup2(saved, 2)
    for each in (near, far, saved):
        os.close(each)


def test_a_long_capture_is_shown_and_then_erased(screen):
    near, attach = screen

    @torch.library.custom_op("tests::waits_for_the_line", mutates_args=())
    def waits(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    @waits.register_fake
    def _(x):
        assert select.select([near], [], [], 60)[0]
        return torch.empty_like(x)

    attach()
    dimguard.torch.compile(waits)(torch.ones(2))
    drawn = b""
    while not drawn.endswith(b"s\r\033[K"):
        assert select.select([near], [], [], 60)[0], drawn
        drawn += os.read(near, 10_000)
    assert drawn.startswith(b"\r\033[Kdimguard: tracing, 1 trace so far, ")
