"""What calls a `python` step's function, in a process with only pyarrow and the step's packages.

It imports nothing else of Headrace. It gets an order and gives a result through a folder.
"""
