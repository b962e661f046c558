"""The sections of the participant and group reports."""
