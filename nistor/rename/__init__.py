"""`nistor rename`: the patch that gives a column or a field another name."""
