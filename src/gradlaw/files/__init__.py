"""Reading what users and backends wrote, and writing files so that nothing is ever lost."""
