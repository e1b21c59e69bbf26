"""CPU time, latency and memory beside MediaPipe, through the API, the command line and the node."""
