"""From a user's examples to learnt classes."""

from .learner import Learner
from .scratch import ScratchLearner
from .tuning import TuningLearner

__all__ = ["Learner", "ScratchLearner", "TuningLearner"]
