"""What every stage shares: settings, errors, record types, stores and the executor."""
