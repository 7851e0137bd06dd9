"""Draft a channel spec from a store's own data, and say what was guessed."""
