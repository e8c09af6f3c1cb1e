"""Settings, errors and small tools that every layer above uses."""
