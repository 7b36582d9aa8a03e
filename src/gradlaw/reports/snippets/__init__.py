"""A finding as a few lines of Python, which fail while the fault is there.

They can be pasted into a file or at the prompt, so a blank line ends each block.
"""

from gradlaw.reports.snippets.findings import (
    change_snippet,
    command_snippet,
    failure_snippet,
    rerun_snippet,
)

__all__ = ["change_snippet", "command_snippet", "failure_snippet", "rerun_snippet"]
