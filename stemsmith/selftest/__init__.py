"""`stemsmith selftest`: does all of it work on this machine? It needs no songs and no download."""
