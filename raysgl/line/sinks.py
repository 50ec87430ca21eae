"""Sinks get every verdict from the record, in order and at least once, so one that is down delays nothing."""

import json
from contextlib import suppress
from typing import Protocol
from urllib.parse import unquote, urlsplit

import requests
from paho.mqtt import client as mqtt

from raysgl.errors import RaysglError
from raysgl.line.record import RecordError, Row
from raysgl.line.station import Station

TIMEOUT = 10  # seconds
FIRST_RETRY, LAST_RETRY = 0.25, 5.0
BATCH = 50
TOPIC = "raysgl/verdicts"


class Sink(Protocol):
    def send(self, verdict: Row) -> None:
        """It returns once the other side has it."""


class Webhook:
    def __init__(self, url: str) -> None:
        self._url, self._session = url, requests.Session()

    def send(self, verdict: Row) -> None:
        answer = self._session.post(self._url, json=verdict, timeout=TIMEOUT, allow_redirects=False)
        if answer.status_code >= 300:
            raise RaysglError(f"it answers {answer.status_code}")


class Mqtt:
    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._topic = unquote(self._url.path).strip("/") or TOPIC
        self._client: mqtt.Client | None = None
        if set(self._topic) & {"+", "#"}:
            raise RaysglError("The topic of --mqtt cannot hold + or #.")

    def send(self, verdict: Row) -> None:
        client = self._client = self._client or self._connected()
        try:
            message = client.publish(self._topic, json.dumps(verdict), qos=1)
            message.wait_for_publish(TIMEOUT)
            if not message.is_published():
                raise RaysglError("the broker does not take it")
        except Exception:
            self._client = None
            client.disconnect()
            client.loop_stop()
            raise

    def _connected(self) -> mqtt.Client:
        url, client = self._url, mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        if url.username:
            client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if url.scheme == "mqtts":
            client.tls_set()
        client.connect(url.hostname or "", url.port or (8883 if url.scheme == "mqtts" else 1883))
        client.loop_start()
        return client


class Delivery:
    """A new sink starts with the next verdict. `key` names it in the record, and `name` for people."""

    def __init__(self, sink: Sink, key: str, name: str, station: Station) -> None:
        self._sink, self._key, self._name, self._station = sink, f"delivered to {key}", name, station
        self._delivered: int = station.record.setting(self._key, station.last_id)
        station.record.set(self._key, self._delivered)
        station.metrics.behind.labels(name).set_function(lambda: station.last_id - self._delivered)

    def run(self) -> None:
        station, retry = self._station, FIRST_RETRY
        while not station.stopping.is_set():
            try:
                self._deliver()
                retry = FIRST_RETRY
            except Exception as error:  # a library's own message may quote the address
                cause = str(error) if isinstance(error, RaysglError) else type(error).__name__
                station.alarms.set("sink", self._name, f"{self._name} is down ({cause}). It will get what it misses.")
                station.stopping.wait(retry)
                retry = min(2 * retry, LAST_RETRY)

    def _deliver(self) -> None:
        station, start = self._station, self._delivered
        with station.stored:
            station.stored.wait_for(lambda: station.last_id > start, timeout=0.5)
        try:
            for verdict in station.record.after(start, BATCH):
                self._sink.send(verdict)
                self._delivered = verdict["id"]
                station.alarms.set("sink", self._name, "")
        finally:
            if self._delivered > start:
                with suppress(RecordError):  # then they are sent again after a restart
                    station.record.set(self._key, self._delivered)
