"""TOPOLOGY and UNIFORM: reward shaping by the values of an abstract MDP over regions."""
