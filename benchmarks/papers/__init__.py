"""Measures the two published methods, and generates the tables and figures of docs/papers.md."""
