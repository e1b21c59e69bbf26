"""Writers of results, and files that appear whole or not at all."""
