"""The `eye-detect` command."""
