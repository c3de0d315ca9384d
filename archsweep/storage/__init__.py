"""The on-disk formats: run directories and exported models."""
