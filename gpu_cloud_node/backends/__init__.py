"""`numpy` and `cuda` run the same `Job` and give the same bytes."""
