"""What differs between the project and a git revision of it, and what that affects."""
