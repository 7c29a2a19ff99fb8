"""A custom method: tabular Q-learning, whose steps absrl counts and whose policy it evaluates.

absrl run four_rooms --method examples.q_learning:learn --set alpha=0.8
absrl sweep four_rooms --method examples.q_learning:learn --method q --vary alpha=0.2,0.8
"""

from collections import defaultdict

import numpy as np


def learn(env, seed, alpha=0.5, epsilon=0.1, discount=0.99):
    """Yield the greedy policy after each episode, until absrl stops. Keywords become settings."""
    rng = np.random.default_rng(seed)
    q = defaultdict(lambda: np.zeros(env.action_space.n))

    def select_greedy_action(observation):
        return int(q[observation].argmax())

    while True:
        observation, _ = env.reset()
        done = False
        while not done:
            if rng.random() < epsilon:
                action = int(rng.integers(env.action_space.n))
            else:
                action = select_greedy_action(observation)
            next_observation, reward, terminated, truncated, _ = env.step(action)
            target = reward + (0 if terminated else discount * q[next_observation].max())
            q[observation][action] += alpha * (target - q[observation][action])
            observation, done = next_observation, terminated or truncated
        yield select_greedy_action
