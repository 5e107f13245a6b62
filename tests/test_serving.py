"""`kfsod serve`: the endpoint, its guard, and the Label Studio backend."""

import json
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import cv2
import numpy as np
import pytest
from fastapi import FastAPI, Header, Response
from fastapi.responses import RedirectResponse
from fastapi.testclient import TestClient

from kfsod.cli import main
from kfsod.errors import InputError
from kfsod.serve import hosting, turns
from kfsod.serve.endpoint import endpoint_app
from kfsod.serve.hosting import Listener
from kfsod.serve.label_studio_client import LabelStudio
from squares import eventually, serving
from stand_in import BOXES, NAMES, StandIn

WHITE = cv2.imencode(".png", np.full((80, 100, 3), 255, np.uint8))[1].tobytes()
TOKEN = "a-long-enough-token"
INTERFACE = """<View><Image name="photo" value="$url"/>
<RectangleLabels name="box" toName="photo"><Label value="Cat"/><Label value="bird"/>
</RectangleLabels></View>"""


def client_of(detector=None, **options):
    return TestClient(endpoint_app(detector or StandIn(), **options), "http://127.0.0.1:9090")


def test_an_image_in_the_body_or_in_a_form_gives_its_detections():
    client = client_of()
    answer = client.post("/detect", content=WHITE).json()
    assert (answer["width"], answer["height"]) == (100, 80)
    assert answer["detections"] == [
        dict(label=NAMES[0], score=1.0, box=list(BOXES[0])),
        dict(label=NAMES[1], score=0.5, box=list(BOXES[1])),
    ]
    assert client.post("/detect", files=dict(image=WHITE)).json() == answer
    strict = client.post("/detect?score_thr=0.9", content=WHITE).json()
    assert strict["counts"] == {NAMES[0]: 1, NAMES[1]: 0}
    assert [one["name"] for one in client.get("/classes").json()] == list(NAMES)
    assert {"/detect", "/classes", "/predict"} <= set(client.get("/openapi.json").json()["paths"])


def test_a_bad_request_gets_one_sentence(monkeypatch):
    monkeypatch.setattr(hosting, "MAX_UPLOAD_BYTES", 10**6)
    client = client_of()
    option, no_boundary = dict(score_thr="0.9"), {"Content-Type": "multipart/form-data"}
    for answer, status, words in [
        (client.post("/detect", content=b"no image"), 422, "the upload"),
        (client.post("/detect"), 422, "is empty"),
        (client.post("/detect", files=dict(image=b"")), 422, "is empty"),
        (client.post("/detect", files=[("image", WHITE)] * 2), 422, "Too many files"),
        (client.post("/detect", content=WHITE, headers=no_boundary), 422, "cannot be read"),
        (client.post("/detect?score-thr=0.9", content=WHITE), 422, "no option 'score-thr'"),
        (client.post("/detect", files=dict(image=WHITE), data=option), 422, "no field 'score_thr'"),
        (client.post("/detect", files=dict(photo=WHITE)), 422, "field 'image'"),
        (client.post("/detect?score_thr=2", content=WHITE), 422, "score_thr"),
        (client.post("/detect", content=bytes(10**6 + 1)), 413, "limit of 1 MB"),
        (client.post("/detect", content=iter([bytes(10**6), b"more"])), 413, "limit of 1 MB"),
    ]:
        assert answer.status_code == status
        assert words in answer.json()["detail"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.test"},
        {"Origin": "http://127.0.0.1:8000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "elsewhere.test:9090", "Origin": "http://elsewhere.test:9090"},
    ],
)
def test_another_website_is_refused(headers):
    detector = StandIn()
    assert client_of(detector).post("/detect", content=WHITE, headers=headers).status_code == 403
    assert detector.searches == 0


def test_a_token_is_taken_as_a_bearer_a_password_or_from_a_link():
    client, basic = client_of(token=TOKEN), b64encode(f"anyone:{TOKEN}".encode()).decode()
    statuses = [
        client.get("/classes", headers=dict(Authorization=value)).status_code
        for value in ("", "Bearer wrong", "Basic ???", f"Bearer {TOKEN}", f"Basic {basic}")
    ]
    assert statuses == [401, 401, 401, 200, 200]
    assert client.get("/?token=wrong").status_code == 401
    assert TOKEN not in str(client.get(f"/?token={TOKEN}").url)
    assert client.get("/classes").status_code == 200


def test_only_this_computers_address_goes_without_a_token(monkeypatch):
    listener = Listener.open("127.0.0.1", 0, None)
    listener.socket.close()
    assert listener.token is None
    monkeypatch.setattr(hosting, "is_loopback", lambda address: False)
    listener = Listener.open("127.0.0.1", 0, None)
    with listener.socket:
        assert len(listener.token) >= 32
        assert listener.link.endswith(f"/?token={listener.token}")
    with pytest.raises(InputError, match="at least 12 characters"):
        Listener.open("127.0.0.1", 0, "short")


def test_a_port_in_use_is_named_before_the_model_loads(capsys):
    with Listener.open("127.0.0.1", 0, None).socket as taken:
        port = taken.getsockname()[1]
        assert main(["serve", "shop.kfsod", "--port", str(port)]) == 1
    assert f"port {port} is in use" in capsys.readouterr().err


def test_fifty_clients_queue_or_hear_that_it_is_busy(monkeypatch):
    monkeypatch.setattr(turns, "MAX_WAITING", 40)
    goes_on = Event()
    detector = StandIn(before=lambda searches: goes_on.wait(60))

    def send(url):
        try:
            with urlopen(Request(f"{url}/detect", WHITE)) as answer:
                return len(json.load(answer)["detections"])
        except HTTPError as refusal:
            return refusal.code, refusal.headers["Retry-After"]

    with serving(endpoint_app(detector)) as url, ThreadPoolExecutor(50) as clients:
        calls = [clients.submit(send, url) for _ in range(50)]
        eventually(lambda: sum(call.done() for call in calls) == 10)
        assert urlopen(f"{url}/health").status == 200
        goes_on.set()
        outcomes = [call.result() for call in calls]
    assert (outcomes.count(2), outcomes.count((503, "2"))) == (40, 10)


@pytest.fixture(scope="module")
def studios():
    """Two servers that act as Label Studio does, and the addresses that were asked for."""
    app, asked = FastAPI(), []

    @app.post("/api/token/refresh/")
    def refresh():
        return dict(access="short-lived")

    @app.get("/data/{name}")
    def image(name: str, host: str = Header(), authorization: str = Header("")):
        asked.append(f"http://{host}/data/{name}")
        if name == "moved.png":
            return RedirectResponse(f"{other}/data/a.png")
        is_allowed = authorization in ("Token legacy", "Bearer short-lived")
        return Response(WHITE) if is_allowed else Response(status_code=401)

    with serving(app) as named, serving(app) as other:
        yield named, other, asked


def predict(client, *addresses):
    tasks = [dict(id=number, data=dict(url=one)) for number, one in enumerate(addresses)]
    return client.post("/predict", json=dict(tasks=tasks, label_config=INTERFACE))


@pytest.mark.parametrize("key", ["legacy", "a.personal.token"])
def test_label_studio_gets_boxes_in_percent_under_its_own_names(studios, key):
    client = client_of(StandIn(("cat", "dog")), label_studio=LabelStudio(studios[0], key))
    version = client.post("/setup", json=dict(schema=INTERFACE)).json()["model_version"]
    (prediction,) = predict(client, "/data/a.png").json()["results"]
    (box,) = prediction["result"]
    assert prediction["model_version"] == version
    assert (box["from_name"], box["to_name"]) == ("box", "photo")
    assert box["value"] == dict(x=8, y=10, width=32, height=50, rotation=0, rectanglelabels=["Cat"])


def test_images_are_fetched_only_from_the_named_label_studio(studios):
    named, other, asked = studios
    asked.clear()
    client = client_of(StandIn(("cat", "dog")), label_studio=LabelStudio(named, "legacy"))
    disguised = f"{named}@{other.removeprefix('http://')}/data/a.png"
    addresses = f"{other}/data/a.png", disguised, "/data/moved.png", f"{named}/data/a.png"
    results = predict(client, *addresses).json()["results"]
    assert [bool(one) for one in results] == [False, False, False, True]
    assert "--label-studio" in predict(client_of(), f"{named}/data/b.png").json()["detail"]
    assert asked == [f"{named}/data/moved.png", f"{named}/data/a.png"]


def test_a_missing_key_or_label_is_explained(studios):
    studio = LabelStudio(studios[0])
    refusal = predict(client_of(StandIn(("cat", "dog")), label_studio=studio), "/data/a.png")
    assert "set LABEL_STUDIO_API_KEY" in refusal.json()["detail"]
    client = client_of(StandIn(("cow", "pig")), label_studio=studio)
    assert "one of: cow, pig" in client.post("/setup", json=dict(schema=INTERFACE)).json()["detail"]
