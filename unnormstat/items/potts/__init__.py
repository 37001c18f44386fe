"""Tables of ordinal or nominal items."""
