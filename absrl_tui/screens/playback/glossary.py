"""The terms that the help screen defines for every method. A `MethodView` adds its own."""

GLOSSARY = {
    "TOPOLOGY(+)": "TOPOLOGY, UNIFORM and CAT+RL are the methods as published. TOPOLOGY+, "
    "UNIFORM+ and CAT+RL+ are absrl's variants of them.",
    "state": "All that the agent sees: in a maze its cell, and what it has collected.",
    "subspace": "One copy of the maze, for one setting of the variables after row and column. "
    "Picking up a flag moves the agent into another copy.",
    "000 001 010": "Subspaces in the lower border, a digit for each flag or item: 1 once it is "
    "collected. In a taxi, 1→3 is a passenger at depot 1 for depot 3; t is in the taxi.",
    "abstract state": "A group of states that the agent treats as one.",
    "episode": "One attempt at the task. While the agent only explores, it is called a walk.",
    "return": "The sum of an episode's rewards.",
    "discount γ": "What a reward is worth for coming one step later.",
    "Q": "Q(s, a) is the agent's estimate of the discounted return after action a in state s.",
    "value": "A state's best Q. Exact values come from a solver that the agent never sees.",
    "target": "What a step suggests that Q should be: its reward, plus the discounted value of "
    "the next state.",
    "TD error": "The target less Q. An update moves Q by a share α of it.",
    "greedy policy": "Always the action with the best Q: the policy that you take away.",
    "↘ ↔ =": "Ties: ↘ is right and down with the same Q, ↔ left and right, = any others.",
    "slip": "The chance that a move goes sideways.",
    "solved": "The final greedy policy is good: within 10% of the optimal steps where those are "
    "known, and else at the world's own threshold or 90% success.",
    "1.18× opt": "The greedy route's length over that of the highest return.",
}
