"""The participant and group levels: the only package that imports nipype."""
