import sys

from command import DIMGUARD

sys.path.insert(0, str(DIMGUARD.parent / "python"))
