"""Sample spaces with fixed dyads, bounded degrees or a fixed number of ties."""
