"""Telemetry recordings into labelled windows."""
