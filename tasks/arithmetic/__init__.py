"""Binary addition and multiplication on aligned bit pairs."""
