"""Face and eye detection in one image, without state."""
