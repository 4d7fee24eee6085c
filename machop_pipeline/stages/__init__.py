"""The steps that join several stages, shared by the API and the Dagster assets."""
