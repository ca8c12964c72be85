"""Each peer's side of a job, at its best. An engine is imported only by the processes that run it."""
