"""Spark on loopback, for tests and benchmarks."""

import os
import shutil
import sys
from importlib.util import find_spec

KAFKA_PACKAGE = "org.apache.spark:spark-sql-kafka-0-10_2.13:4.3.0"
ENVIRONMENT = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "OPENBLAS_NUM_THREADS": "1",
}
LOOPBACK = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "UTC",
}
# A short-lived JVM starts sooner without the optimising compiler.
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def missing_tools():
    """Why Spark cannot run here, or None."""
    if not shutil.which("java"):
        return "Spark needs java on the PATH"
    return None if find_spec("pyspark") else "the spark extra is not installed"


def open_session(folder, cores=2, **settings):
    from pyspark.sql import SparkSession

    os.environ.update(ENVIRONMENT)
    own = {"spark.sql.warehouse.dir": str(folder), "spark.jars.packages": KAFKA_PACKAGE}
    builder = SparkSession.builder.master(f"local[{cores},2]")  # two attempts at each task
    session = builder.config(map=LOOPBACK | own | settings).getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    return session
