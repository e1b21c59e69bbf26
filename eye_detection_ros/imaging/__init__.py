"""Image decoding, sampling and annotation."""
