"""The jobs behind the commands: checking, probing, running case files and writing vectors."""
