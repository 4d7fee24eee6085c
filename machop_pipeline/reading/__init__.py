"""Files and DataFrames in, collections out."""
