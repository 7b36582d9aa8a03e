"""`explain`: runs a program in the reference's loops, and tells of each rounding and rule."""
