import sys

from tests.commands import ROOT

sys.path.insert(0, str(ROOT / "samples" / "human_feedback"))
