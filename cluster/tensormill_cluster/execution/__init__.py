"""Run tasks, and report each one's result or the death of its worker."""
