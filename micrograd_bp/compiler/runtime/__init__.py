"""Machine code, and running it: memory, threads and Ctrl-C."""
