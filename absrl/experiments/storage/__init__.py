"""Reading and writing of sweep directories."""
