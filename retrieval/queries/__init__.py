"""A question as a query over the user's own relations. `reader` puts the steps together."""
