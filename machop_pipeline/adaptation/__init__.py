"""DAME: a matcher for a new task, from the tasks that are already labelled."""
