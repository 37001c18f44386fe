"""Files to checked tables and graphs, and saved results."""
