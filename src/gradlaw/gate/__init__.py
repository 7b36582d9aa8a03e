"""`lock` and `gate`: a backend's words on a fixed corpus, and what has changed since."""
