"""Equation search, and its use on the networks of a group of people."""
