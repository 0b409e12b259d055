"""Read chat logs, in each format that is known."""
