"""What things are called and how they read, for the terminal and the dashboard alike. Nothing here prints."""
