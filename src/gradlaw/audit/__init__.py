"""`audit`: judges each call of a model on the operands that it really got."""
