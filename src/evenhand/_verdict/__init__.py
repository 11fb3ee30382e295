"""What a record means: the answers, the warnings, and whether it passed."""
