"""Chat models and the embedder: wire formats, HTTP and pacing. Nothing here knows labels."""
