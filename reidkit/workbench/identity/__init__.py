"""What a run's key covers: its settings, the syntax of its code, and what that code does on fixed input."""
