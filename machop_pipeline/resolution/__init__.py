"""From scored pairs to matches and clusters."""
