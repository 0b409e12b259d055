"""Backends turn a case into a verdict: chat models, functions, llama.cpp and the classifier."""
