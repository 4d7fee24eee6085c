"""Labels, sampled negatives and the training set."""
