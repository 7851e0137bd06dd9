"""What is listed, what is on disk, what must be done, and what is refused."""
