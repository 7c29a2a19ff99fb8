"""CAT+RL+ for a few integer variables, as on a grid."""
