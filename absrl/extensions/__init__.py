"""Loading of users' own functions, and the settings that their signatures declare."""
