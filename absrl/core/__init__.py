"""The interface between a method and its run, and the code that several methods share."""
