"""Files and Python objects, each read into a `Table` or a `Sheet`."""
