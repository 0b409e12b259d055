"""The search for a better definition: learn on train, choose on dev, and touch test once."""
