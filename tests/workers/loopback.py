"""A real `dask scheduler` and real workers, on loopback, at ports that the system picks."""

import json
import os
import subprocess
import sys

from backends.test_failures import eventually

_PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Loopback:
    def __init__(self, folder):
        self._folder, self._processes = folder, []
        self._file = folder / "scheduler.json"

    def __enter__(self):
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", self._file)
        if not eventually(lambda: self._file.exists() and "}" in self._file.read_text()[-2:], 120):
            self.__exit__()
            raise AssertionError("the scheduler did not start")
        self.address = json.loads(self._file.read_text())["address"]
        return self

    def __exit__(self, *raised):
        for process in self._processes:
            process.kill()
            process.wait()

    def add_workers(self, *environments):
        """One for each, with these variables set. It waits until they have joined."""
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", self._folder]
        workers = [self._start("worker", self.address, *options, **x) for x in environments]
        for worker in workers:
            assert eventually(lambda log=worker.log: "Registered to" in log.read_text(), 120)
        return workers

    def _start(self, *arguments, **environment):
        log = self._folder / f"dask-{len(self._processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *map(str, arguments), *_PRIVATE],
                stdout=output,
                stderr=output,
                cwd=self._folder,
                env=os.environ | environment,
            )
        process.log = log
        self._processes.append(process)
        return process
