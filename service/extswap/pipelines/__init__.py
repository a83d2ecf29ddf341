"""One class for each operation: batches of requests in, results out. No HTTP and no queue."""
