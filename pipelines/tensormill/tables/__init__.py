"""The one reader of users' tables, text and specs. It takes files as people really have them, and never guesses
in silence. Start at `reader.open_table`, `lines.read_lines` and `documents.read_document`.
"""
