"""Value-of-information functions, shared by every paradigm: formulas and the network."""
