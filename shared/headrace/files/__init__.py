"""Reading, typing and staging files. No cloud calls."""

from headrace.files import allocators

allocators.configure()
