"""Read and write text, CSV, JSON and YAML files, within limits on their size."""
