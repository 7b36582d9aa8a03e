"""The release. It stands apart, so that no module imports the package itself."""

__version__ = "0.3.0"
