"""Loads that change what earlier loads wrote: a fix, an undo, a repeat, a re-upload that replaces.

A table holds what its surviving uploads give, each with its latest fix, in the order of upload.
To restore that, `planning` finds in the table's ledger which rows must go and which files must be
read, `rereading` stages those files, and the write mode applies both in one transaction.
"""
