"""Files in formats of their own. Each module only parses; the checks are shared."""
