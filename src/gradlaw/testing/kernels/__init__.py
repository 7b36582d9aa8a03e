"""The parts of `check_function`: a user's own kernel, judged against its reference."""
