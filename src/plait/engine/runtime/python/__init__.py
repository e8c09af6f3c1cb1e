"""What lets Python call compiled code, and be called back by it."""
