"""Find a corpus's files, list their records on the driver, and read them on the workers."""
