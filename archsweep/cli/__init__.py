"""The command line. `app` declares the options, and each command has one module."""
