"""Scoring of detection and driver monitoring results against labels.

Data flows from `observations` through `accumulators` to `results` and `report`; `runner` connects them.
"""
