"""Training of the shipped models, and fine-tuning on a user's images."""
