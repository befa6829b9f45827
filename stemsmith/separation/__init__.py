"""Running a trained separator on audio of any length."""
