"""Stable-Baselines3's PPO as an absrl method. It needs `pip install stable-baselines3`.

absrl run gym:CartPole-v1 --method examples.ppo:learn --set step_limit=50000
"""

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize


def learn(
    env,
    seed,
    n_steps=2048,
    batch_size=64,
    n_epochs=10,
    learning_rate=3e-4,
    discount=0.99,
    gae_lambda=0.95,
    ent_coef=0.0,
    normalize=True,
):
    """Train PPO on the state's variables, as CAT+RL does, and yield a policy after each update."""

    def get_features(observation):
        return np.asarray(env.point(observation), np.float32)

    space = gymnasium.spaces.Box(-np.inf, np.inf, (len(env.variables),))
    vector_env = DummyVecEnv(
        [lambda: gymnasium.wrappers.TransformObservation(env, get_features, space)]
    )
    vector_env = VecNormalize(vector_env, norm_obs=normalize, norm_reward=normalize, gamma=discount)
    model = PPO(
        "MlpPolicy",
        vector_env,
        n_steps=n_steps,
        batch_size=batch_size,
        n_epochs=n_epochs,
        learning_rate=learning_rate,
        gamma=discount,
        gae_lambda=gae_lambda,
        ent_coef=ent_coef,
        seed=seed,
        device="cpu",
    )

    def select_greedy_action(observation):
        features = vector_env.normalize_obs(get_features(observation))
        return model.predict(features, deterministic=True)[0]

    while True:
        model.learn(n_steps, reset_num_timesteps=False)
        yield select_greedy_action
