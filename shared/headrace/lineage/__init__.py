"""What feeds each table and what it feeds, from the project's files alone."""
