"""report.html: one page, with no script and no request, that shows what is in a dataset."""
