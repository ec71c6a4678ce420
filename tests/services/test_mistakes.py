"""A wrong address or credential is named, before anything is written."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import shortlist
from shortlist import InputError, ShortlistError
from tests.services.searching import CREDENTIALS
from tests.services.servers import HOST, PASSWORD, free_ports

WRONG = "marker-wrong-0004"


@pytest.fixture
def refusal(files, tmp_path):
    def message(kind=InputError):
        with pytest.raises(kind) as caught:
            shortlist.run(files / "ratings.csv", home=tmp_path, models=["popular"])
        assert not any(secret in str(caught.value) for secret in (WRONG, *CREDENTIALS))
        assert not list(tmp_path.glob("lake/*/_delta_log"))
        return str(caught.value)

    return message


@pytest.fixture
def website():
    """Answers everything with a page, in the status that it is given."""

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.authorization = self.headers.get("Authorization")
            self.send_response(self.server.status)
            self.end_headers()
            self.wfile.write(b"<html>Welcome</html>")

        do_POST = do_GET

    with HTTPServer((HOST, 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.url = f"http://{HOST}:{server.server_port}"
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("variable", "value", "told"),
    [
        ("AWS_SECRET_ACCESS_KEY", WRONG, "(SignatureDoesNotMatch). Check the AWS credentials"),
        ("AWS_ACCESS_KEY_ID", WRONG, "(InvalidAccessKeyId). Check the AWS credentials"),
        ("AWS_ACCESS_KEY_ID", "", "S3 needs AWS credentials, and none were found"),
        ("SHORTLIST_LAKE", "s3://no-such-bucket/lake", "Make the bucket"),
        ("SHORTLIST_LAKE", "bucket/lake", "use s3://BUCKET/FOLDER"),
        ("SHORTLIST_LAKE", "s3://bucket/../other", "use s3://BUCKET/FOLDER"),
        ("SHORTLIST_S3_ENDPOINT", "", "needs services.s3_endpoint"),
        ("SHORTLIST_S3_ENDPOINT", f"http://me:{WRONG}@{HOST}:1", "no path or credentials"),
        ("SHORTLIST_DAGSTER_STORE", f"postgresql://me:a/{WRONG}@{HOST}/db", "in a password as %40"),
        ("SHORTLIST_DAGSTER_STORE", f"host={HOST} password={WRONG}", "use postgresql://"),
        ("SHORTLIST_MLFLOW_STORE", f"postgres:/me:a {WRONG}@{HOST}/db", "use postgresql://"),
    ],
)
def test_a_wrong_variable(bucket, setenv, refusal, variable, value, told):
    setenv(**{variable: value})
    assert told in refusal()


@pytest.mark.parametrize(
    ("variable", "url", "told"),
    [
        ("SHORTLIST_S3_ENDPOINT", "http://{}", "No S3 storage answers"),
        ("SHORTLIST_DAGSTER_STORE", f"postgresql://me:{WRONG}@{{}}/db", "services.dagster_store"),
        ("SHORTLIST_MLFLOW_STORE", f"postgresql://me:{WRONG}@{{}}/db", "services.mlflow_store"),
        ("SHORTLIST_MLFLOW_STORE", f"http://me:{WRONG}@{{}}", "No tracking server answers"),
    ],
)
def test_a_port_where_nothing_listens(bucket, setenv, refusal, variable, url, told):
    setenv(**{variable: url.format(f"{HOST}:{free_ports(1)[0]}")})
    assert told in refusal(ShortlistError)


@pytest.mark.parametrize("status", [200, 404])
def test_a_server_of_another_kind(bucket, storage, setenv, refusal, website, status):
    website.status = status
    setenv(SHORTLIST_S3_ENDPOINT=website.url)
    assert "Check services.s3_endpoint" in refusal(ShortlistError)
    setenv(SHORTLIST_S3_ENDPOINT=storage.endpoint, SHORTLIST_MLFLOW_STORE=website.url)
    assert "does not answer as an MLflow tracking server does" in refusal()


def test_a_tracking_server_that_refuses_the_token(setenv, refusal, website):
    website.status = 401
    setenv(SHORTLIST_MLFLOW_STORE=website.url, MLFLOW_TRACKING_TOKEN=WRONG)
    assert "Check MLFLOW_TRACKING_TOKEN" in refusal()
    assert website.authorization == f"Bearer {WRONG}"


def test_a_wrong_password_or_database(postgres, setenv, refusal):
    setenv(SHORTLIST_DAGSTER_STORE=postgres.url("postgres", WRONG))
    assert "password authentication failed" in refusal(ShortlistError)
    setenv(SHORTLIST_DAGSTER_STORE=postgres.url("missing", ""), PGPASSWORD=PASSWORD)
    assert 'database "missing" does not exist' in refusal(ShortlistError)
    setenv(SHORTLIST_MLFLOW_STORE=postgres.url("missing"))
    assert "Give each a database of its own" in refusal()


@pytest.mark.parametrize("url", [f"postgresql://me:{WRONG}@{HOST}/db", f"postgresql://{HOST}/db?password={WRONG}"])
def test_a_password_in_the_file(refusal, tmp_path, url):
    (tmp_path / "shortlist.toml").write_text(f'[services]\ndagster_store = "{url}"')
    assert "holds a password. Give that URL in SHORTLIST_DAGSTER_STORE" in refusal()


def test_services_for_one_call(files, tmp_path):
    with pytest.raises(InputError, match="belong to the home"):
        shortlist.ingest(files / "ratings.csv", home=tmp_path, services={"lake": "s3://bucket"})
