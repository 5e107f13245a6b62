"""The memory of `kfsod serve` under many clients at once, each with a large photo. It needs Linux.

The arguments are those of `kfsod serve`.
"""

import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2 as httpx

import kfsod
from kfsod.cli.tables import table
from kfsod.core.images import encode_image, read_image
from kfsod.core.warping import resize

PHOTO, SIZE = Path(kfsod.__file__).with_name("sample") / "photos/0156.jpg", (3000, 4000)
# The clients of each round.
ROUNDS = [1, 50, 50]


def peak_megabytes(process: int) -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return round(int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6)


def statuses(url: str, jpeg: bytes, clients: int) -> Counter[int]:
    def send(_: int) -> int:
        return httpx.post(f"{url}/detect", content=jpeg, timeout=None, trust_env=False).status_code

    with ThreadPoolExecutor(clients) as threads:
        return Counter(threads.map(send, range(clients)))


def main(arguments: list[str]) -> None:
    jpeg = encode_image(resize(read_image(PHOTO), SIZE), ".jpg")
    command = [str(Path(sys.executable).with_name("kfsod")), "serve", *arguments, "--port=0"]
    rows: list[list[object]] = [["clients at once", "answered", "busy", "peak so far, MB"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        try:
            url = next(url for line in server.stdout for url in re.findall(r"http://\S+", line))
            for clients in ROUNDS:
                answers = statuses(url, jpeg, clients)
                rows.append([clients, answers[200], answers[503], peak_megabytes(server.pid)])
        finally:
            server.terminate()
    print(table(rows))


if __name__ == "__main__":
    main(sys.argv[1:])
