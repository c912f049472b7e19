"""Reports as plain data, the pages that build them, and their renderers."""
