"""What people read: the report, the review sheet and the output files."""
