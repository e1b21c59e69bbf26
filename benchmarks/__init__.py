"""Measures the product beside MediaPipe. Run one with `scripts/benchmark NAME`."""
