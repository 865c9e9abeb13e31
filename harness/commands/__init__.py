"""One module per command: the Python API, which the command line calls."""
