"""Long runs that look for rare faults. They are too slow for CI."""
