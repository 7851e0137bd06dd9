"""Where positions come from: an SQLite table, a table or list in a file, or the games of a PGN file."""
