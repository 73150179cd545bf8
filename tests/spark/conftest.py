import pytest

from tests.kafka.fixtures import kafka  # noqa: F401
from tests.spark.jvm import QUICK_START, missing_tools, open_session
from tests.support import require


@pytest.fixture(scope="package", autouse=True)
def java():
    require(not missing_tools(), missing_tools())


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    require(not missing_tools(), missing_tools())
    settings = {"spark.driver.extraJavaOptions": QUICK_START}
    session = open_session(tmp_path_factory.mktemp("spark"), **settings)
    yield session
    session.stop()


@pytest.fixture(scope="session")
def SparkRun(spark):
    from streamlin.connectors.spark import SparkRun

    return SparkRun
