"""Other tools' prompts, case columns, messages and logs, converted to and from our own."""
