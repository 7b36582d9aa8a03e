"""Each command's arguments and help. The work is imported when the command runs."""
