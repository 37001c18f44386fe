"""All that differs between binary and many-valued fields. Each algorithm has the two forms."""
