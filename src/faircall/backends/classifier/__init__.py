"""The learned classifier: sentence embeddings and character n-grams under linear heads."""
