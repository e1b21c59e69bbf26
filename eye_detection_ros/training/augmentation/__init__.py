"""Batch augmentation that keeps the labels consistent with the pixels. Lengths are in IOD."""
