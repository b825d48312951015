"""Scoring, saving, loading, watching and exporting a trained policy."""

from ptan2.evaluate._episodes import measure, play_episodes
from ptan2.evaluate._export import Exported, export_policy
from ptan2.evaluate._guard import refuse_code_in
from ptan2.evaluate._policy import POLICY_FILE, Policy, load_policy
from ptan2.evaluate._results import Evaluation
from ptan2.evaluate._scoring import score_policy
from ptan2.evaluate._video import Recorder, Video
from ptan2.evaluate._watch import Playback, watch

__all__ = [
    "Evaluation",
    "Exported",
    "Policy",
    "Recorder",
    "Video",
    "export_policy",
    "load_policy",
    "measure",
    "play_episodes",
    "score_policy",
    "watch",
]
