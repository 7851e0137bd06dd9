"""Consolidate a dataset into the layouts that training code already reads."""
