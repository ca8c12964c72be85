"""One loop for every objective. It knows no family and no task."""
