"""What survives a restart: the journal, rows waiting for labels, and checkpoints."""
