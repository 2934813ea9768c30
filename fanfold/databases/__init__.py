"""What the `sql` source and the `Sql` sink share: connections, types and each database's SQL."""
