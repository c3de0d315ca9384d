"""Data splits, baselines and the table reader."""
