"""Attention over n tokens, with 4 heads of 64, written as a softmax between two matmuls."""

import torch
from command import report
from contest import Contest, Settings
from engines import Model
from models import normal, write_graph
from tables import print_header, print_row

SIZES = (512, 2048, 8192)
HEADS = "float[1, 4, n, 64]"
GRAPH = f"""({HEADS} q, {HEADS} k, {HEADS} v) => ({HEADS} y) <float scale = {{0.125}}> {{
    turned = Transpose<perm = [0, 1, 3, 2]>(k)
    scores = MatMul(q, turned)
    scaled = Mul(scores, scale)
    weights = Softmax(scaled)
    y = MatMul(weights, v)
}}"""


def measure(settings: Settings) -> None:
    path = write_graph(settings.folder / "attention.onnx", GRAPH)
    contest = Contest(settings)
    fused = torch.nn.functional.scaled_dot_product_attention
    contest.load(Model(path, {"n": (1, max(SIZES))}, lambda: lambda q, k, v: fused(q, k, v)))
    for n in SIZES:
        contest.call(f"n={n}", {name: normal(1, 4, n, 64, seed=ord(name)) for name in "qkv"})

    print()
    print_header("Up to", "Workspace, KiB")
    for most in (max(SIZES), 10 * max(SIZES)):
        checked = report("check", path, f"--dim=n=1:{most}", f"--threads={settings.threads}")
        print_row(most, checked["memory"]["workspace_bytes"] // 1024)
