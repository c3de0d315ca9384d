"""Base classes and array functions that several task families use."""
