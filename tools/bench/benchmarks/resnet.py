"""ResNet-18, one variant for batches of 1 to 16 and heights and widths of 32 to 640."""

from contest import Contest, Settings
from models import from_zoo, normal

SIZES = [(1, 224, 224), (8, 224, 224), (1, 320, 480)]


def measure(settings: Settings) -> None:
    contest = Contest(settings)
    contest.load(from_zoo("resnet", {"batch": (1, 16), "height": (32, 640), "width": (32, 640)}))
    for batch, height, width in SIZES:
        contest.call(f"{batch}x{height}x{width}", {"pixel_values": normal(batch, 3, height, width)})
