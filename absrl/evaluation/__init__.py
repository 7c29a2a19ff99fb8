"""Evaluation of greedy policies, exactly or by rollouts. No learner sees the results."""
