"""The contracts and value types that all other packages share."""
