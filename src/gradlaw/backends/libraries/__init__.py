"""One table and one adapter for each library. Only the adapter imports the library."""
