"""What is served over HTTP: the guard server and the review page."""
