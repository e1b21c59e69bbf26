"""The networks of the default method, run by OpenCV."""
