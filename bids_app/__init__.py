"""A BIDS app for model-based fMRI of small deep nuclei."""
