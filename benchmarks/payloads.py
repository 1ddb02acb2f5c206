"""Check that `redpso inspect` decodes sample device messages as their file says.

python benchmarks/payloads.py FOLDER    # holds payloads.jsonl
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

OUTCOMES = {"ignore": "ignored", "reject": "rejected"}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


def inspect(case, earlier, folder):
    settings = {"topic": "#", "format": case["format"], **case.get("config", {})}
    if "id_field" in settings:
        settings["id"] = settings.pop("id_field")
    config, messages = folder / "redpso.toml", folder / "messages.jsonl"
    config.write_text(f'timezone = "Europe/Berlin"\ninputs = [{toml(settings)}]\n')
    messages.write_text("".join(json.dumps(each) + "\n" for each in (*earlier, case)))
    command = ["redpso", "inspect", "--config", config, "--messages", messages, "--json"]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def agrees(case, result):
    expected = case["expect"]
    if isinstance(expected, str):
        return result["outcome"] == OUTCOMES[expected] and not result["readings"]
    features = {name for row in result["rows"] for name in row["fields"]}
    return (
        result["outcome"] == "reading"
        and len(result["readings"]) == len(expected)
        and all(
            want.items() <= got.items()
            for want, got in zip(expected, result["readings"], strict=True)
        )
        and features.isdisjoint(case.get("not_features", ()))
    )


def main():
    lines = Path(sys.argv[1], "payloads.jsonl").read_text().splitlines()
    cases = {case["name"]: case for case in map(json.loads, lines)}
    wrong = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, case in cases.items():
            earlier = [cases[case["after"]]] if "after" in case else []
            result = inspect(case, earlier, Path(folder))
            if not agrees(case, result):
                wrong += 1
                print(f"{name}: expected {case['expect']}, got {result}")
    print(f"{len(cases) - wrong} of {len(cases)} cases agree")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
