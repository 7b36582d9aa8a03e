"""The judge: tells a fault from a freedom or a convention, and names which."""
