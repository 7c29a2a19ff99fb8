"""The entry point of `--method cat`, which selects the paper, discrete or continuous learner."""

from absrl.cat.continuous.learner import ContinuousLearner
from absrl.cat.discrete.learner import DiscreteLearner, supports_task
from absrl.cat.learner import TreeLearner
from absrl.cat.paper.settings import PaperSettings
from absrl.cat.replay_buffer import create_replay_buffer, rollout_greedy
from absrl.cat.settings import CatSettings
from absrl.core.learner import Learner
from absrl.core.session import Session
lazy from absrl.cat.paper.learner import run_paper

SCRATCH_BUFFER_CAPACITY = 2**16


def run_cat(session: Session, settings: CatSettings | PaperSettings) -> Learner:
    """Train the learner that suits `settings` and the session's task, and return it."""
    if isinstance(settings, PaperSettings):
        return run_paper(session, settings)
    with session.stage("learn"):
        learner = create_learner(session, settings)
        learner.learn()
        if settings.episodes is not None:
            # Learning has ended, so the transitions of the remaining episodes are discarded.
            scratch_buffer = create_replay_buffer(session.task, SCRATCH_BUFFER_CAPACITY)
            while not session.is_finished:
                scratch_buffer.size[0] = 0
                session.play(rollout_greedy, scratch_buffer, learner.current_tree, learner=learner)
        learner.record_final_tree()
    return learner


def create_learner(session: Session, settings: CatSettings) -> TreeLearner:
    """Create the discrete learner if it supports the task, and otherwise the continuous one."""
    learner_class = DiscreteLearner if supports_task(session.task) else ContinuousLearner
    return learner_class(session, settings)
