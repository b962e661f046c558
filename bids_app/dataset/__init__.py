"""BIDS input, its checks, and derivative names: the only package that knows file names."""
