"""Export of one run as arrays, images, a graph, rules and a standalone policy."""
