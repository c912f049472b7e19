"""Standard input, and object stores mocked on loopback with dummy keys."""

import io
import json
import resource
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from zlib import crc32

import pytest

from ltvtool import update_store
from ltvtool.errors import InputError


class Bucket(BaseHTTPRequestHandler):
    """As much of the S3 and the Google Cloud Storage protocol as reading needs."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        address = urlsplit(self.path)
        query = {key: values[0] for key, values in parse_qs(address.query).items()}
        objects = self.server.objects
        listed = [key for key in objects if key.startswith(query.get("prefix", ""))]
        is_google = "/storage/v1/" in address.path
        key = unquote(address.path.partition("/b/bucket/o" if is_google else "/bucket")[2][1:])
        self.server.requests.append((self.command, key, self.headers))
        if is_google and "/o" not in address.path.removeprefix("/storage/v1/b/bucket"):
            self.reply(b"{}", 403)  # As for the role Object Viewer.
        elif not is_google and f"/{self.server.region}/s3/" not in self.headers["Authorization"]:
            self.reply(b"", 301)
        elif key in objects and (not is_google or query.get("alt") == "media"):
            first, _, last = self.headers.get("Range", "bytes=0-")[6:].partition("-")
            self.reply(
                objects[key][int(first) : int(last) + 1 if last else None], tag=crc32(objects[key])
            )
            if self.command == "GET":
                objects |= self.server.replacements
        elif is_google and (key in objects or not key):
            items = [{"name": k, "bucket": "bucket", "size": str(len(objects[k]))} for k in listed]
            found = next((item for item in items if item["name"] == key), {"items": items})
            self.reply(json.dumps(found).encode())
        elif not key:
            item = "<Contents><Key>{}</Key><Size>{}</Size></Contents>"
            items = "".join(item.format(name, len(objects[name])) for name in listed)
            page = f"<ListBucketResult><KeyCount>{len(listed)}</KeyCount>{items}</ListBucketResult>"
            self.reply(page.encode())
        else:
            self.reply(b"{}", 404)

    do_HEAD = do_GET

    def reply(self, content, status=200, tag=0):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", f'"{tag}"')
        self.send_header("x-amz-bucket-region", self.server.region)
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(log, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects = {
            "logs/one.csv": log.head(700).write_csv().encode(),
            "logs/more/two.jsonl": log.tail(800).write_ndjson().encode(),
            "logs/_SUCCESS": b"",
        }
        server.requests, server.replacements, server.region = [], {}, "us-east-1"
        endpoint = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "STORAGE_EMULATOR_HOST": endpoint,
            "GOOGLE_OAUTH_ACCESS_TOKEN": "dummy",
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.usefixtures("bucket")
@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_prefix_a_glob_and_an_object_read_as_local_files_do(scheme, log, clean, read):
    read(f"{scheme}://bucket/logs/").assert_same_as(clean)
    for name in ("*.csv", "one.csv"):
        read(f"{scheme}://bucket/logs/{name}").assert_same_as(read(log.head(700)))
    with pytest.raises(InputError, match="holds no data files"):
        read(f"{scheme}://bucket/nothing")


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_zips_and_copies_in_a_whole_bucket_count_once(scheme, bucket, log, clean, read, tmp_path):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("all.csv", log.write_csv())
    bucket.objects |= {"backup.zip": packed.getvalue(), "more.csv.lz4": b"?"}
    del bucket.objects["logs/more/two.jsonl"]
    result = read(f"{scheme}://bucket")
    result.assert_same_as(clean)
    assert "more.csv.lz4" in result.notes
    read(f"{scheme}://bucket/*.zip").assert_same_as(clean)
    for _ in range(2):
        summary = update_store(f"{scheme}://bucket/", tmp_path / "store").summary()
    assert summary["unchanged_files"] == 2
    read(tmp_path / "store").assert_same_as(clean)


def test_an_object_comes_in_ranges(bucket, log, read, monkeypatch):
    monkeypatch.setattr("ltvtool.ingest.files.cloud._RANGE_BYTES", 4_000)
    read("s3://bucket/logs/one.csv").assert_same_as(read(log.head(700)))
    assert len({headers["Range"] for _, _, headers in bucket.requests}) > 5


def test_an_object_that_is_replaced_halfway_is_refused(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("ltvtool.ingest.files.cloud._RANGE_BYTES", 4_000)
    bucket.replacements = {"logs/one.csv": bucket.objects["logs/one.csv"].replace(b"4.99", b"9.99")}
    with pytest.raises(InputError, match="replaced while it was being read"):
        update_store("s3://bucket/logs/one.csv", tmp_path / "store")


@pytest.mark.parametrize("region", ["eu-west-1", "us-east-1"])
def test_aws_region_is_used_unless_the_bucket_lies_elsewhere(
    region, bucket, clean, read, monkeypatch
):
    bucket.region = region
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    read("s3://bucket/logs").assert_same_as(clean)
    assert "/eu-west-1/" in bucket.requests[0][2]["Authorization"]


def test_standard_input_without_room_to_keep_it_names_the_folder(log):
    done = subprocess.run(
        [sys.executable, "-B", "-m", "ltvtool.cli", "inspect", "-"],
        input=log.write_csv().encode(),
        capture_output=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, 1_000)),
    )
    assert done.returncode == 1
    assert b"Set TMPDIR" in done.stderr
    assert b"Traceback" not in done.stderr


def test_a_dash_is_standard_input(log, clean):
    done = subprocess.run(
        [sys.executable, "-m", "ltvtool.cli", "inspect", "-", "--json"],
        input=log.write_csv().encode(),
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout)["revenue"] == pytest.approx(log["revenue"].sum())
    assert json.loads(done.stdout)["users"] == clean.users.height
