"""Decode images."""
