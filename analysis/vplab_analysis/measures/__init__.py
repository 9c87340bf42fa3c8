"""From each observer's records to the tables of results."""
