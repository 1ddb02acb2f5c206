"""The part of Sparkplug B's protobuf schema that carries values. Protobuf skips the rest."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

_Field = descriptor_pb2.FieldDescriptorProto
_MESSAGES = {
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, "Metric[]"), "uuid": (4, "bytes")},
    "Metric": {
        "name": (1, "bytes"),
        "alias": (2, "uint64"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        "int_value": (10, "uint32"),
        "long_value": (11, "uint64"),
        "float_value": (12, "float"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "bytes"),
        "bytes_value": (16, "bytes"),
        "template_value": (18, "Template"),
    },
    "Template": {"metrics": (2, "Metric[]"), "is_definition": (5, "bool")},
    "PropertySet": {"keys": (1, "bytes[]"), "values": (2, "PropertyValue[]")},
    "PropertyValue": {"int_value": (3, "uint32")},
}


def _payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        if message_name == "Metric":
            message.oneof_decl.add(name="value")
        for name, (number, declared) in fields.items():
            kind = declared.removesuffix("[]")
            label = _Field.LABEL_OPTIONAL if kind == declared else _Field.LABEL_REPEATED
            field = message.field.add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
            if message_name == "Metric" and name.endswith("_value"):
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()  # Our own, so that a host's schemas cannot clash.
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()


def parse(payload: bytes) -> Any:
    try:
        return Payload.FromString(payload)
    except DecodeError:
        raise ValueError("it is not a Sparkplug B payload") from None
