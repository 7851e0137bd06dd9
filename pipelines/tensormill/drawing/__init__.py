"""What a pipeline needs to draw its rows in the report: a sample of rows, markup, charts and pictures."""
