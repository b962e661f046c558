"""Report sections and tables for a person, a group, a discovery and a recovery study."""
