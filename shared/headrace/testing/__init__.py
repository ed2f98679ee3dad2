"""`headrace test`: a project's pipelines in a scratch state, in virtual time and under faults."""
