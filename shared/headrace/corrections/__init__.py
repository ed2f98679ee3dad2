"""What a person asks for to mend a run: a fix, an undo, or a retry from a step.

The command line and the console share it. It checks the wish and records a run, and the worker
does the rest, in `steps/load/rewrite`.
"""
