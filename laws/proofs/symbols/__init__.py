"""Stand-ins for scalars, integers and arrays, on which the shipped code runs unchanged."""
