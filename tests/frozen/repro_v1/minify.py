"""Shrinks graph.json to a repro, which goes beside it. Takes the flags of `autochunk minify`."""

import sys

from autochunk._launcher import main

FLAGS = ['--num-chunks=4', '--rule=frozen.running_sum.default | ab->ab | linear in {0}', '--size=s77=24', '--size=s27=2', '--size=s21=40']

if __name__ == "__main__":
    sys.exit(main(__file__, FLAGS, sys.argv[1:]))
