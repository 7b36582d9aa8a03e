"""Where Hypothesis keeps its caches during a command."""

import os
from pathlib import Path

from hypothesis.configuration import set_hypothesis_home_dir


def keep_hypothesis_out_of_the_working_folder() -> None:
    """Left alone, it would make a .hypothesis folder wherever gradlaw is run."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    set_hypothesis_home_dir(Path(cache, "gradlaw", "hypothesis"))
