"""ERGMs with a count on each dyad (Krivitsky 2012)."""
