"""The driver's side of a build: the loop, task sizes, the commit and the exports."""
