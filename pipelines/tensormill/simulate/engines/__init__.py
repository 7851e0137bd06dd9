"""External programs that generators call. A worker starts each once, and again when it dies or overruns."""
