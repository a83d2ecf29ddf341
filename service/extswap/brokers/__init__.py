"""The job queue between API replicas and workers, in memory or on Redis."""
