"""The `local` model: a small chat model that llama.cpp runs in this process."""
