"""What the tree editor and the region editor share."""
