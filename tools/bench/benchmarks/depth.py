"""The stages of compiling a transformer encoder, and one with ten times the layers."""

from pathlib import Path

from command import report
from contest import Settings
from models import normal, write_graph
from tables import milliseconds, print_header, print_row, ratios, spread

LAYERS = (6, 60)
WIDTH = 128
HEADS = 4
STAGES = ["trace", "prove", "schedule", "llvm", "pack", "total"]
SQUARE = (WIDTH, WIDTH)
WEIGHTS = {
    **dict.fromkeys(["wq", "wk", "wv", "wo"], SQUARE),
    "up": (WIDTH, 4 * WIDTH),
    "down": (4 * WIDTH, WIDTH),
    "gain": (WIDTH,),
}
LAYER = """
    q# = MatMul(x#, wq#)  qs# = Reshape(q#, heads)  qt# = Transpose<perm = [0, 2, 1, 3]>(qs#)
    k# = MatMul(x#, wk#)  ks# = Reshape(k#, heads)  kt# = Transpose<perm = [0, 2, 3, 1]>(ks#)
    v# = MatMul(x#, wv#)  vs# = Reshape(v#, heads)  vt# = Transpose<perm = [0, 2, 1, 3]>(vs#)
    scores# = MatMul(qt#, kt#)  shares# = Softmax(scores#)  mixed# = MatMul(shares#, vt#)
    turned# = Transpose<perm = [0, 2, 1, 3]>(mixed#)  joined# = Reshape(turned#, whole)
    attended# = MatMul(joined#, wo#)  sum# = Add(x#, attended#)
    normed# = LayerNormalization(sum#, gain#)
    wide# = MatMul(normed#, up#)  active# = Gelu(wide#)  narrow# = MatMul(active#, down#)
    total# = Add(normed#, narrow#)  NEXT = LayerNormalization(total#, gain#)
"""


def write_encoder(folder: Path, layers: int) -> str:
    tensor = f"float[batch, length, {WIDTH}]"
    body = "".join(LAYER.replace("#", str(k)).replace("NEXT", f"x{k + 1}") for k in range(layers))
    graph = f"""({tensor} x0) => ({tensor} x{layers})
        <int64[4] heads = {{0, 0, {HEADS}, {WIDTH // HEADS}}}, int64[3] whole = {{0, 0, {WIDTH}}}>
        {{ {body} }}"""
    weights = {
        f"{name}{k}": normal(*sizes, seed=k)
        for k in range(layers)
        for name, sizes in WEIGHTS.items()
    }
    return write_graph(folder / f"encoder{layers}.onnx", graph, weights)


def stage_seconds(path: str, options: list[str]) -> dict[str, float]:
    [variant] = report("guards", path, *options)["variants"]
    return {**variant["stage_seconds"], "total": variant["compile_seconds"]}


def measure(settings: Settings) -> None:
    paths = [write_encoder(settings.folder, layers) for layers in LAYERS]
    options = ["--dim=batch=1:64", "--dim=length=1:512", f"--threads={settings.threads}"]
    rounds = [[stage_seconds(path, options) for path in paths] for _ in range(settings.rounds)]
    print_header("Stage", *(f"{layers} layers, ms" for layers in LAYERS), "Ratio")
    for stage in STAGES:
        shallow, deep = ([each[stage] for each in model] for model in zip(*rounds, strict=True))
        print_row(
            stage, milliseconds(shallow), milliseconds(deep), spread(ratios(deep, shallow), 1)
        )
