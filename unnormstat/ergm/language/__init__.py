"""statnet's formula text: its syntax, its arguments and its expressions."""
