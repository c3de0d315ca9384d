"""The `table` task: a user's own data file."""
