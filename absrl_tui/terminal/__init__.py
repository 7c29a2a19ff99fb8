"""Terminal input and output, over connections that may be slow or may drop."""
