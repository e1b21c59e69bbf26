"""Runs the pipeline over recordings, on one machine or on a cluster."""
