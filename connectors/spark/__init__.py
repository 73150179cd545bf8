"""One model from many machines, on Spark Structured Streaming. Needs the `spark` extra."""

from streamlin.connectors.spark.driver import SparkRun

__all__ = ["SparkRun"]
