"""Shows the predictions of `kfsod serve` arriving in a real Label Studio.

It learns the bundled examples, starts both servers on this computer, uploads some photos, and asks
Label Studio for their predictions. The one argument is the path of the `label-studio` program.
"""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2 as httpx

import kfsod

SAMPLE = Path(kfsod.__file__).with_name("sample")
KFSOD = Path(sys.executable).with_name("kfsod")
# Each photo, and a class that must be found in it.
PHOTOS = {"0150.jpg": "starfish", "0156.jpg": "fish", "0191.jpg": "jellyfish"}
INTERFACE = """<View><Image name="image" value="$image"/>
<RectangleLabels name="label" toName="image">
<Label value="fish"/><Label value="jellyfish"/><Label value="starfish"/>
</RectangleLabels></View>"""
STUDIO_SETTINGS = dict(
    # By default, Label Studio connects to no private address. This allows its own computer's.
    USE_DEFAULT_BANNED_SUBNETS="false",
    USER_ADDITIONAL_BANNED_SUBNETS="10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,169.254.0.0/16",
    # It reports to nobody.
    COLLECT_ANALYTICS="false",
    LATEST_VERSION_CHECK="false",
    SENTRY_DSN="",
    FRONTEND_SENTRY_DSN="",
)
START_SECONDS = 600


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command: Sequence[object], settings: dict[str, str], log: Path) -> Iterator[str]:
    """Start a server, and yield its address once it answers."""
    port = free_port()
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + START_SECONDS
    words = [*map(str, command), "--port", str(port)]
    with log.open("w") as output:
        server = subprocess.Popen(words, env=os.environ | settings, stdout=output, stderr=output)
    try:
        while not answers(url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start")
            time.sleep(1)
        yield url
    except Exception:
        print(log.read_text()[-3000:], file=sys.stderr)
        raise
    finally:
        server.terminate()
        server.wait()


def answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", follow_redirects=True, trust_env=False).is_success
    return False


class Studio:
    """Label Studio's own interface, as the user who has just signed up."""

    def __init__(self, url: str) -> None:
        self._http = httpx.Client(base_url=url, timeout=START_SECONDS, trust_env=False)
        self._http.get("/user/signup/")
        user = dict(email="check@example.com", password=secrets.token_urlsafe())
        form = user | dict(csrfmiddlewaretoken=self._http.cookies["csrftoken"])
        self._http.post("/user/signup/", data=form)

    def call(self, method: str, path: str, **content: Any) -> Any:
        headers = {"X-CSRFToken": self._http.cookies["csrftoken"]}
        answer = self._http.request(method, f"/api/{path}", headers=headers, **content)
        if not answer.is_success:
            raise RuntimeError(f"{path}: {answer.status_code} {answer.text[:1000]}")
        return answer.json()


def check_predictions(studio: Studio, backend: str) -> None:
    project = studio.call("POST", "projects/", json=dict(title="check", label_config=INTERFACE))
    number = project["id"]
    for name in PHOTOS:
        photo = name, (SAMPLE / "photos" / name).read_bytes()
        studio.call("POST", f"projects/{number}/import", files=dict(file=photo))
    studio.call("POST", "ml/", json=dict(project=number, title="kfsod", url=backend))
    action = dict(id="retrieve_tasks_predictions", project=number)
    everything = dict(selectedItems=dict(all=True, excluded=[]))
    studio.call("POST", "dm/actions/", params=action, json=everything)

    predictions = studio.call("GET", "predictions/", params=dict(project=number))
    predictions.sort(key=lambda one: one["task"])
    for (name, wanted), prediction in zip(PHOTOS.items(), predictions, strict=True):
        found = Counter(box["value"]["rectanglelabels"][0] for box in prediction["result"])
        print(f"{name}: Label Studio holds {dict(found)}, from {prediction['model_version']}")
        if not found[wanted]:
            raise RuntimeError(f"{name}: no {wanted} has arrived")


def main(program: str) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        classes = folder / "sea.kfsod"
        examples = SAMPLE / "examples.json"
        subprocess.run([KFSOD, "learn", examples, "--effort=quick", "--out", classes], check=True)
        start = [program, "--no-browser", "--internal-host", "127.0.0.1", "--data-dir", folder]
        with running(start, STUDIO_SETTINGS, folder / "label-studio.log") as url:
            studio = Studio(url)
            key = dict(LABEL_STUDIO_API_KEY=studio.call("POST", "token/")["token"])
            serve = [KFSOD, "serve", classes, "--label-studio", url]
            with running(serve, key, folder / "kfsod.log") as backend:
                check_predictions(studio, backend)
    print("The predictions have arrived.")


if __name__ == "__main__":
    main(sys.argv[1])
