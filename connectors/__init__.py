"""Everything that touches the outside: Kafka, files, HTTP, Spark and the command line."""
