"""The page for labelling and correcting cases."""
