"""One module per suite, each with a `run(options)` that prints its tables."""
