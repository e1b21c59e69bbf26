"""Incremental computation of metrics. Memory grows with the labels and events, not with the frame count."""
