"""Random ordinary calls of every operator, timed beside their plain formulations."""
