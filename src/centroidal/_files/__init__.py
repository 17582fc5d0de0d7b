"""Files of rows, a module for each format, and files of labels."""
