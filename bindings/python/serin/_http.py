"""The client for `http` and `https` URLs. It has Python's TLS, and follows the usual proxy variables."""

from __future__ import annotations

import urllib.request
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, InvalidURL

from ._native import Request, __version__
from .errors import IoError

_CHUNK_BYTES = 1 << 16


class _EveryResponse(urllib.request.HTTPErrorProcessor):
    """Keeps `urllib` from following redirects, since Serin decides which headers may go along."""

    def http_response(self, request: urllib.request.Request, response: HTTPResponse) -> HTTPResponse:
        return response

    https_response = http_response


def fetch(request: Request) -> None:
    try:
        _transfer(request)
    except InvalidURL:
        # Its message quotes the URL's password or query.
        raise IoError("the URL has a bad port, a password, or a character that HTTP forbids") from None
    except (OSError, HTTPException) as error:
        raise IoError(f"the transfer failed: {error}") from error


def _transfer(request: Request) -> None:
    opener = urllib.request.build_opener(_EveryResponse)
    opener.addheaders = [("User-Agent", f"serin/{__version__}")]
    call = urllib.request.Request(request.url, headers=request.headers)
    with opener.open(call, timeout=request.timeout) as response:
        location = response.headers["Location"]
        if location and HTTPStatus.MULTIPLE_CHOICES <= response.status < HTTPStatus.BAD_REQUEST:
            request.redirect(location)
            return
        if response.status != HTTPStatus.OK:
            raise HTTPException(f"HTTP {response.status} {response.reason}")
        if response.length is not None:
            request.set_size(response.length)
        while chunk := response.read1(_CHUNK_BYTES):
            request.write(chunk)
