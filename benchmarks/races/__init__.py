"""One module for each table of docs/benchmarks.md; its `table()` yields the lines."""
