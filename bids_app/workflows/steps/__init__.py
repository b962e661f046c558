"""What each step does: read its inputs, call the numerical code, and write its derivatives."""
