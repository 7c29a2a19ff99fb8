"""The entry points of the methods `sweeping` and `q`, each with an optional potential function."""

from absrl.core.session import Session
from absrl.tabular.learner import TabularLearner
from absrl.tabular.potential_function import PotentialFunction
from absrl.tabular.prioritized_sweeping import SweepingLearner
from absrl.tabular.q_lambda import QLambdaLearner
from absrl.tabular.settings import QLambdaSettings, SweepingSettings


def run_sweeping(
    session: Session,
    settings: SweepingSettings,
    potential_function: PotentialFunction | None = None,
) -> TabularLearner:
    """Train optimistic prioritized sweeping, and return the learner."""
    return run_learner(session, SweepingLearner(session, settings), potential_function)


def run_q(
    session: Session,
    settings: QLambdaSettings,
    potential_function: PotentialFunction | None = None,
) -> TabularLearner:
    """Train Q(λ), and return the learner."""
    return run_learner(session, QLambdaLearner(session, settings), potential_function)


def run_learner(
    session: Session, learner: TabularLearner, potential_function: PotentialFunction | None = None
) -> TabularLearner:
    """Train `learner`, starting from the session's checkpoint if it has one, and return it."""
    if session.inherited is not None:
        learner.load_checkpoint(session.inherited.arrays, learner.potential_function)
    if potential_function is not None:
        learner.set_potential(potential_function)
    with session.stage("learn"):
        learner.learn()
    return learner
