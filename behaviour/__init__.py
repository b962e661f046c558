"""Choices in, fitted models and trial-wise values out."""
