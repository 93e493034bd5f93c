"""The HTML reports, and names that try to be more than text."""

import html.parser
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import CASES, DIMGUARD, dimguard, parse_model, refusal, report, save_model, save_shapes

HOSTILE = "../<script>alert(1)</script>\"'&$(id)%s%n\x1b[2J\u202e"


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements = []
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def find(self, tag, kind):
        found = (attributes for name, attributes in self.elements if name == tag)
        return [each for each in found if kind in each.get("class", "").split()]


def as_saved(path):
    return Page(Path(path).read_text())


def as_chromium_builds_it(path):
    screenshot = Path("page.png").absolute()
    line = [shutil.which("chromium"), "--headless", "--no-sandbox", "--user-data-dir=profile"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    line += [*offline, f"--screenshot={screenshot}", "--dump-dom", Path(path).absolute().as_uri()]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120, check=True)
    assert "CONSOLE" not in done.stderr
    assert screenshot.stat().st_size > 10_000
    return Page(done.stdout)


@pytest.fixture(params=[as_saved, pytest.param(as_chromium_builds_it, marks=pytest.mark.browser)])
def open_page(request):
    return request.param


@pytest.fixture
def hostile():
    model = onnx.parser.parse_model((CASES / "branch_inside_range.onnxtxt").read_text())
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = f"x{HOSTILE}"
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = f"n{HOSTILE}"
    graph.output[0].name = graph.node[-1].output[0] = f"y{HOSTILE}"
    graph.node[-1].name = f"if{HOSTILE}\n"
    for attribute in graph.node[-1].attribute:
        attribute.g.node[0].input[0] = f"x{HOSTILE}"
        attribute.g.node[0].name = f"{attribute.name}{HOSTILE}\n"
    return save_model(model)


def test_a_replay_marks_each_compile_and_maps_the_traffic(branch, open_page):
    shapes = save_shapes("n", 4, 4, 3, 8, 5)
    runs = report("bench", branch, "--shapes", shapes, "--compare", "--html", "a/b.html")["runs"]
    page = open_page("a/b.html")
    assert len(page.find("circle", "stall")) == sum(run["compiles"] for run in runs)
    assert all(s["reason"] in page.text for run in runs for s in run["stalls"][1:])

    areas = page.find("rect", "area")
    assert [area["class"] for area in areas] == ["area v0", "area v1", "area v0"]
    dots = page.find("circle", "call")
    assert [dot["class"] for dot in dots] == ["call v0", "call v1", "call v0", "call v0"]
    left = float(areas[1]["x"])
    assert left < float(dots[1]["cx"]) < left + float(areas[1]["width"]) < float(dots[0]["cx"])
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.elements)


def test_the_map_shows_sizes_that_would_compile_and_those_not_declared(lookup):
    shapes = save_shapes("batch,seq", (2, 3))
    options = ["--policy", "static", "--dim", "seq=1:8", "--assume", "seq != 5"]
    dimguard("guards", lookup, "--shapes", shapes, *options, "--html", "g.html")
    kinds = {area["class"] for area in as_saved("g.html").find("rect", "area")}
    assert kinds == {"area v0", "area miss", "area outside"}


def test_a_guard_on_one_dim_does_not_favour_another_whose_name_it_contains():
    model = parse_model("""g (float[len, n, wide] x) => (float[] y)
        <int64 one = {1}, int64 zero = {0}> {
        sizes = Shape(x)
        size = Gather(sizes, zero)
        is_one = Equal(size, one)
        y = If(is_one) <then_branch = a () => (float[] p) { p = Neg(x) },
                        else_branch = b () => (float[] q) { q = Abs(x) }> }""")
    dims = ["--dim", "len=1:4", "--dim", "n=1:4", "--dim", "wide=1:50"]
    dimguard("guards", save_model(model), *dims, "--cover", "--html", "g.html")
    labels = re.findall(r"<text[^>]*>([a-z]+)</text>", Path("g.html").read_text())
    assert set(labels) == {"len", "wide"}


def test_names_stay_text_in_a_page(hostile, open_page):
    line = ["--dim", f"n{HOSTILE}=2:5", "--cover", "--stream", "uniform", "--profile"]
    dimguard("bench", hostile, *line, "--html", "page.html")
    page = open_page("page.html")
    assert "script" not in {tag for tag, _ in page.elements}
    assert "if../<script>alert(1)</script>\"'&$(id)%s%n\\x1b[2J" in page.text


def test_names_stay_text_in_json_and_on_the_terminal_and_never_become_paths(hostile):
    assert report("info", hostile)["dim_names"] == [f"n{HOSTILE}"]
    Path("in").mkdir()
    onnx.save_tensor(onnx.numpy_helper.from_array(np.ones((4, 3), np.float32)), "in/input_0.pb")
    declared = ["--dim", f"n{HOSTILE}=2:5"]
    runs = [
        dimguard("info", hostile),
        dimguard("check", hostile, *declared, status=1),
        dimguard("run", hostile, "in", "--out", "made/out", "--dump", "made/dump"),
        dimguard("guards", hostile, *declared, "--cover"),
        dimguard("guards", hostile, *declared, "--cover", "--listing", "proofs"),
        dimguard("bench", hostile, *declared, "--cover", "--stream", "uniform", "--profile"),
    ]
    assert not any(set(done.stdout + done.stderr) & {"\x1b", "\u202e"} for done in runs)
    assert not any("script" in str(path) for path in Path().rglob("*"))
    assert sorted(path.name for path in Path().iterdir()) == ["in", "made", hostile]

    fix = runs[1].stderr.split("  fix ")[1].strip()
    subprocess.run(["bash", "-c", f'"$0" check {hostile} {fix}', DIMGUARD], check=True)


def test_an_input_is_not_looked_for_outside_its_folder():
    model = parse_model("g (float[2] x) => (float[2] x) {}")
    model.graph.input[0].name = model.graph.output[0].name = "../é"
    np.save("é.npy", np.ones(2, np.float32))
    Path("in").mkdir()
    error = refusal("run", save_model(model), "in", "--out", "out", status=1)
    assert "a name with a slash needs an .npz file" in error["message"]
    np.savez("in.npz", **{"../é": np.ones(2, np.float32)})
    dimguard("run", "model.onnx", "in.npz", "--out", "out")
