"""Any input as checked blocks of rows, and any output as a place to put results."""
