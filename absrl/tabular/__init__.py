"""Learners with one row of values for each visited state: prioritized sweeping and Q(λ)."""
