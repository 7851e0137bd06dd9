"""Whether an input, a setting or code has changed, and the words that say which."""
