"""The view of a method without an abstraction, on which the other views build."""
