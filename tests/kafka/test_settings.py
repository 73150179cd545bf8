import pytest

from streamlin.connectors.kafka import KafkaSettings, parse_address
from streamlin.connectors.kafka.settings import client_options, parse_time, registry_options
from streamlin.connectors.stream import UsageError


def options(given):
    return client_options(KafkaSettings(options=given))


def test_addresses_are_merged_and_put_in_order():
    address = parse_address(["kafka://b:1,[::1]/y,x", "kafka://[::1]:9092,b:1/z"])
    assert (address.servers, address.topics) == ("[::1]:9092,b:1", ("x", "y", "z"))


@pytest.mark.parametrize(
    "rest", ["", "host", "host/", "/topic", "host:x/topic", "host:70000/t", "host/a b", "host/a,"]
)
def test_a_malformed_address_shows_the_form(rest):
    with pytest.raises(UsageError, match="kafka://host:port/topic"):
        parse_address([f"kafka://{rest}"])


def test_topics_of_two_clusters_are_refused():
    with pytest.raises(UsageError, match="share their brokers"):
        parse_address(["kafka://a/t", "kafka://b/t"])


@pytest.mark.parametrize("rest", ["me:hunter2@host/topic", "host/topic?sasl.password=hunter2"])
def test_credentials_in_an_address_are_refused_without_being_repeated(rest):
    with pytest.raises(UsageError) as raised:
        parse_address([f"kafka://{rest}"])
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "text",
    ["2026-01-01", "2026-01-01T01:00:00+01:00", "2026-01-01 00:00Z", "1767225600", "1767225600000"],
)
def test_ways_to_write_a_time(text):
    assert parse_time(text) == 1_767_225_600_000


@pytest.mark.parametrize("text", ["yesterday", "100", ""])
def test_what_is_not_a_time(text):
    with pytest.raises(UsageError, match="earliest, latest"):
        parse_time(text)


@pytest.mark.parametrize(
    "key", ["enable.auto.commit", "enable_auto_commit", "topic.auto.offset.reset", "acks"]
)
def test_settings_that_would_break_a_guarantee(key):
    with pytest.raises(UsageError, match="cannot be set"):
        options({key: "1"})


def test_secrets_come_from_the_environment_or_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("ONE", "first")
    (tmp_path / "two").write_text("me:second\n")
    given = {
        "sasl_plain_password": "env:ONE",
        "schema.registry.basic.auth.user.info": f"file:{tmp_path}/two",
    }
    assert options(given) == {
        "sasl.password": "first",
        "sasl.mechanism": "PLAIN",
        "security.protocol": "SASL_SSL",
    }
    assert registry_options(KafkaSettings(options=given)) == {"basic.auth.user.info": "me:second"}


@pytest.mark.parametrize("key", ["sasl.password", "ssl_password", "sasl.oauthbearer.client.secret"])
def test_a_secret_in_plain_sight_is_refused_without_being_repeated(key):
    with pytest.raises(UsageError, match="env:VARIABLE or file:PATH") as raised:
        options({key: "hunter2"})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "given",
    [{"sasl.password": "env:ABSENT"}, {"sasl.password": "file:ABSENT"}, {"ssl_cafile": "ABSENT"}],
)
def test_a_missing_variable_or_file_is_named(given):
    with pytest.raises(UsageError, match="ABSENT"):
        options(given)


def test_a_certificate_turns_tls_on():
    assert options({"ssl.ca.location": __file__})["security.protocol"] == "SSL"
