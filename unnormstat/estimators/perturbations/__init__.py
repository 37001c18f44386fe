"""How energy discrepancy disturbs an observation."""
