"""Accuracy beside MediaPipe, on easy and on hard images."""
