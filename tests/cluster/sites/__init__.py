"""Real job queues that tests start and stop, each in network namespaces of its own."""
