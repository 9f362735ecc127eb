"""What each command does. `cli` imports one only once it has been chosen."""
