"""What all benchmarks share: options, data, daemons, rounds and the table of results."""
