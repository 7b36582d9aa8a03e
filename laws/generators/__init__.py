"""What cases are made from: shapes, parameters, values and layouts, drawn from a Source."""
