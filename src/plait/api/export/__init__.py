"""`export_c`: the names, header and files of an exported function."""
