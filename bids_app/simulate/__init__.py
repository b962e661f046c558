"""Synthetic studies with a known truth. Shares no geometry or HRF code with the analysis."""
