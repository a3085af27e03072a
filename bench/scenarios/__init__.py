"""One file for each thing that the benchmark measures."""
