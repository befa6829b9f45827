"""`stemsmith audit`: listens to what the stems of a dataset contain, and mends what is wrong."""
