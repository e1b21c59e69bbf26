"""Training data: the corpus, its teacher labels, and the tensors that batches are sampled from."""
