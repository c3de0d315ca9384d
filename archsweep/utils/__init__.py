"""Errors, hashing, limits and the process environment. Imports no other package of archsweep."""
