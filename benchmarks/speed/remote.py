"""A contender in a process of its own, which stays alive so that it can take turns."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path


@contextlib.contextmanager
def remote(python, script, **environment):
    """Gives call(name, *arguments), which runs a function of a script in this folder."""
    command, pipe = [python, Path(__file__).with_name(script)], subprocess.PIPE
    settings = {"stdin": pipe, "stdout": pipe, "text": True, "env": os.environ | environment}
    with subprocess.Popen(command, **settings) as process:

        def call(*words):
            print(json.dumps(words, default=str), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield call


def serve(functions):
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(functions[name](*arguments)), flush=True)
