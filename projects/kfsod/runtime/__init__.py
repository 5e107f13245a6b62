"""Running learnt classes over a user's images, whatever computes the predictions."""
