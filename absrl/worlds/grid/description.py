"""The text that describes a maze's task: its objective, its rewards and its randomness."""

import numpy as np

from absrl.worlds.grid.rules import CellGraph, Rewards
from absrl.worlds.maze import SYMBOLS, Maze

# The event that each reward is paid for. Any other reward has the name of a symbol, as in "a trap".
REWARD_EVENTS = {
    "step": "a step",
    "bump": "a bump into a wall",
    "wrong": "a wrong pick-up or drop-off",
    "pickup": "the pick-up",
    "goal": "finishing",
}


def describe_task(
    maze: Maze, graph: CellGraph, objective: str, rewards: Rewards, slip: float
) -> str:
    """Return the `WorldSpec.description` of a grid task.

    Rewards are listed from the highest, without zeros and those of symbols that `graph` lacks.
    """
    symbol_names = {
        symbol.name for code, symbol in SYMBOLS.items() if np.any(graph.symbols == code)
    }
    reward_phrases = [
        f"{_format_signed_reward(reward)} for {REWARD_EVENTS.get(name, f'a {name}')}"
        for name, reward in sorted(rewards.items(), key=lambda item: -item[1])
        if reward and (name in REWARD_EVENTS or name in symbol_names)
    ]
    sentences = [objective, f"Rewards: {', '.join(reward_phrases) or 'none'}"]
    if "pit" in symbol_names:
        sentences.append("A pit ends the episode")
    sentences.append(f"{slip * 100:g}% of moves slip sideways" if slip else "Moves never slip")
    if maze.distractor:
        sentences.append("The distractor is drawn each episode and affects nothing")
    if maze.noise:
        sentences.append("The noise is drawn at every step and affects nothing")
    return ". ".join(sentences) + "."


def _format_signed_reward(reward: float) -> str:
    """Format `reward` with a leading plus or true minus sign. An exponent keeps its hyphen."""
    return f"{reward:+,.13g}".replace("-", "−", reward < 0)
