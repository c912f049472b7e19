"""S3 and Google Cloud Storage, reached with each vendor's usual settings."""

import os
import re
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from pyarrow import fs

from ltvtool.errors import UsageError


def storage(scheme: str, bucket: str) -> Any:
    setting = os.environ.get
    if scheme == "s3":
        endpoint = setting("AWS_ENDPOINT_URL_S3") or setting("AWS_ENDPOINT_URL")
        return _s3(bucket, endpoint, setting("AWS_REGION") or setting("AWS_DEFAULT_REGION"))
    if scheme == "gs":
        return _gcs(setting("STORAGE_EMULATOR_HOST"), setting("GOOGLE_OAUTH_ACCESS_TOKEN"))
    raise UsageError(f"{scheme}:// cannot be read.", hint="Use a path, s3:// or gs://.")


@cache
def _s3(bucket: str, endpoint: str | None, region: str | None) -> Any:
    """Only with no region set is the public cloud asked for the bucket's."""
    region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
    objects = fs.S3FileSystem(endpoint_override=endpoint, region=region)
    try:
        objects.get_file_info(bucket)
    except OSError as error:  # A lack of rights shows again where it matters.
        if elsewhere := re.search(r"bucket is located in '([-\w]+)'", str(error)):
            return fs.S3FileSystem(endpoint_override=endpoint, region=elsewhere[1])
    return objects


@cache
def _gcs(endpoint: str | None, token: str | None) -> Any:
    settings: dict[str, Any] = {"retry_time_limit": timedelta(seconds=30)}
    if endpoint:
        address = urlsplit(endpoint if "://" in endpoint else f"http://{endpoint}")
        settings |= {"scheme": address.scheme, "endpoint_override": address.netloc}
        settings["anonymous"] = not token
    if token:
        expiry = datetime.now(UTC) + timedelta(days=1)
        settings |= {"access_token": token, "credential_token_expiration": expiry}
    return fs.GcsFileSystem(**settings)
