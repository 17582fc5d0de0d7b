"""Settings, threads and progress."""
