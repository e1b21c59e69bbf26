"""Output formats of an evaluation: terminal text, JSON and a self-contained HTML page."""
