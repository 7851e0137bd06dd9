"""What runs inside a worker's process, apart from its tasks."""
