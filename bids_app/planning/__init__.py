"""Power for a study that has not been run: simulated people through the real statistics."""
