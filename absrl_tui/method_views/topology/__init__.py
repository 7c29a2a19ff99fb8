"""The view of TOPOLOGY, UNIFORM and our variants of them."""
