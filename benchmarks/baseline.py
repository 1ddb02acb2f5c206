"""What a user would write instead of redpso: paho, json and river, with no durability.

It prints a line when it is subscribed, and another when it has learned ROWS labels.
Usage: baseline.py PORT ROWS
"""

import json
import sys
import threading

from paho.mqtt.client import CallbackAPIVersion, Client
from river import forest

model = forest.ARFClassifier(seed=0)
waiting = {}
to_learn = int(sys.argv[2])


def predict(source, reading):
    row_id, time = reading.pop("id"), reading.pop("time")
    waiting[source, row_id] = reading
    chances = model.predict_proba_one(reading)
    label = max(chances, key=chances.get, default=None)
    return {"id": row_id, "source": source, "time": time, "label": label, "probabilities": chances}


def on_message(client, _data, message):
    global to_learn
    _, source, kind = message.topic.split("/")
    body = json.loads(message.payload)
    items = body if isinstance(body, list) else [body]
    if kind == "data":
        answers = [predict(source, reading) for reading in items]
        payload = json.dumps(answers if isinstance(body, list) else answers[0])
        client.publish(f"redpso/plant/{source}/prediction", payload, qos=1)
        return
    for label in items:
        model.learn_one(waiting.pop((source, label["id"])), label["label"])
    to_learn -= len(items)
    if not to_learn:
        print("done", flush=True)


client = Client(CallbackAPIVersion.VERSION2)
client.on_connect = lambda *_: client.subscribe("pumps/+/+", qos=1)
client.on_subscribe = lambda *_: print("ready", flush=True)
client.on_message = on_message
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_start()
threading.Event().wait()
