"""The public surface, as lists of promises. A compatible change only adds to them.

`./run surface` records the new ones. It removes none.
"""

import json
import re
import tempfile
from pathlib import Path

import griffe
from google.protobuf import descriptor_pb2

from starfeed.v1 import starfeed_pb2 as pb
from support.data import ROOT, blobs, write_pairs
from support.processes import serving, starfeed_command

RECORDS = Path(__file__).parent / "surface"
MODULES = ["", ".jax", ".keras", ".ray", ".stardist", ".tensorflow", ".torch"]
# Users get these from a function, so their constructors are private.
NOT_CONSTRUCTED = {"Feed", "Stream", "Cluster", "Batches"}


def _message(message, scope):
    name, kinds = f"{scope}.{message.name}", descriptor_pb2.FieldDescriptorProto
    yield f"message {name}"
    for field in message.field:
        kind = field.type_name.split(".")[-1] or kinds.Type.Name(field.type)[5:].lower()
        label = "repeated " if field.label == kinds.LABEL_REPEATED else ""
        oneof = message.oneof_decl[field.oneof_index].name if field.HasField("oneof_index") else ""
        place = " optional" if field.proto3_optional else oneof and f" in {oneof}"
        yield f"field {name}.{field.name} = {field.number}: {label}{kind}{place}"
    yield from _types(message.nested_type, message.enum_type, name)


def _types(messages, enums, scope):
    for enum in enums:
        yield from (f"enum {scope}.{enum.name}.{v.name} = {v.number}" for v in enum.value)
    for message in messages:
        yield from _message(message, scope)


def proto():
    file = descriptor_pb2.FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
    yield from _types(file.message_type, file.enum_type, file.package)
    for service in file.service:
        for rpc in service.method:
            request = "stream " * rpc.client_streaming + rpc.input_type[1:]
            response = "stream " * rpc.server_streaming + rpc.output_type[1:]
            yield f"rpc {service.name}.{rpc.name}({request}) returns {response}"


def _shape(shape, path):
    for form in shape.get("anyOf", []):
        yield from _shape(form, path)
    kinds = shape.get("type", [])
    if takes := [kind for kind in ([kinds] if isinstance(kinds, str) else kinds) if kind != "null"]:
        yield from (f"{path} takes {kind}" for kind in takes)
    yield from (f"{path} takes {json.dumps(word)}" for word in shape.get("enum", []) if word)
    if "default" in shape:
        yield f"{path} defaults to {json.dumps(shape['default'])}"
    if "required" in shape:
        yield f"{path} requires {shape['required']}"
    yield from (f"{path} has {end} {shape[end]}" for end in ("minimum", "maximum") if end in shape)
    # A step's ranges and values per axis repeat its number's limits.
    if "items" in shape and "augment[]." not in path:
        yield from _shape(shape["items"], f"{path}[]")
    for key, inner in shape.get("properties", {}).items():
        if key not in ("z", "y", "x"):
            yield from _shape(inner, f"{path}.{key}")


def keys():
    return _shape(json.loads(starfeed_command("schema").stdout), "config")


def flags():
    commands = starfeed_command("--help").stdout.split("Subcommands:")[1]
    for command in ["", *re.findall(r"^  (\w+)", commands, re.MULTILINE)]:
        yield (name := f"starfeed {command}".strip())
        text = starfeed_command(*command.split(), "--help").stdout
        for names, details in re.findall(r"^  (-\S+|[A-Z]+)((?: \S+)*)", text, re.MULTILINE):
            for flag in names.split(","):
                yield f"{name} {flag} is {'required' if 'REQUIRED' in details else 'optional'}"
                for choices in re.findall(r"\{(.*?)\}", details):
                    yield from (f"{name} {flag} takes {choice}" for choice in choices.split(","))
                for default in re.findall(r"\[+([^ ]*?)\]+", details):
                    yield f"{name} {flag} defaults to {default}"


def _paths(value, path):
    yield path
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield from _paths(inner, f"{path}.{key}")
    for inner in value if isinstance(value, list) else ():
        if isinstance(inner, dict):
            yield from _paths(inner, f"{path}[]")


def reports():
    """The keys of `--json`, which scripts read."""
    with tempfile.TemporaryDirectory() as scratch:
        data = write_pairs(scratch, [blobs((40, 40), 0)])
        config = Path(scratch, "config.yaml")
        config.write_text(json.dumps({"data": data, "patch_size": [32, 32]}, default=str))
        with serving(config) as daemon:
            for name, *arguments in [
                ("check", config),
                ("cache", f"--set=cache_dir={scratch}"),
                ("bench", config, "--device=cpu", "--seconds=0.01"),
                ("devices",),
                ("status", daemon.address),
                ("status", daemon.address, "--fleet"),
            ]:
                report = json.loads(starfeed_command(name, *arguments, "--json").stdout)
                yield from _paths(report, f"{name}{' --fleet' * ('--fleet' in arguments)}: ")


def _function(function, path):
    kinds = griffe.ParameterKind
    parameters = [each for each in function.parameters if each.name != "self"]
    yield f"{path} needs {sum(each.required for each in parameters)} arguments"
    for position, each in enumerate(parameters):
        if each.kind in (kinds.var_keyword, kinds.var_positional):
            yield f"{path} takes any {each.kind.value} arguments"
            continue
        name = each.name if each.kind != kinds.positional_only else "one without a name"
        if each.kind != kinds.keyword_only:
            yield f"{path} takes {name} at position {position}"
        default = each.default
        if isinstance(default, griffe.ExprName):  # A constant.
            default = function.modules_collection[default.canonical_path].value
        yield f"{path} takes {name}" + ("" if each.required else f" = {default}")


def _member(member, path):
    yield path
    if member.is_function:
        yield from _function(member, path)
    if not member.is_class:
        return
    bases = (base for base in member.bases if not str(base).startswith(("_", "ConvertedBatches")))
    yield from (f"{path} is a {base}" for base in bases)
    for name, inner in member.all_members.items():
        hidden = name.startswith("_") and not name.endswith("__")
        if (
            not hidden
            and name != "__module__"
            and not (name == "__init__" and member.name in NOT_CONSTRUCTED)
        ):
            yield from _member(inner, f"{path}.{name}")


def python():
    """Read from the source, so that it needs no framework."""
    package = griffe.load("starfeed", search_paths=[ROOT / "client"])
    for suffix in MODULES:
        module = package[suffix[1:]] if suffix else package
        for name in module.exports:
            yield from _member(module[name], f"starfeed{suffix}.{name}")


def cpp(header=ROOT / "client/cpp/include/starfeed/client.h"):
    """Each public declaration. A struct's come with their places, as it may be filled in order."""
    text = re.sub(
        r"//.*|#.*|\bprivate:(?s:.*?)(?=^\};)|\bpublic:", "", header.read_text(), flags=re.M
    )
    for kind, name, body in re.findall(
        r"^(struct|class|enum class) (\w+)[^;{]*\{(.*?)\};$(?:\n\n|\n(?=enum))", text, re.M | re.S
    ):
        members = body.split(",") if "enum" in kind else body.split(";")
        for position, member in enumerate(filter(None, (" ".join(m.split()) for m in members))):
            yield f"{kind} {name}: {member}" + f" at position {position}" * (kind != "class")


PARTS = {part.__name__: part for part in (proto, keys, flags, reports, python, cpp)}


def recorded(name):
    file = RECORDS / f"{name}.txt"
    return set(file.read_text().splitlines()) if file.exists() else set()


def is_kept(promise, current):
    """A limit may widen, and a function may need fewer arguments."""
    limit = re.fullmatch(r"(.* (?:has (maximum|minimum)|needs) )(\S+)( arguments)?", promise)
    if promise in current or not limit:
        return promise in current
    now = [float(line[len(limit[1]) :].split()[0]) for line in current if line.startswith(limit[1])]
    old = float(limit[3])
    return any(value >= old if limit[2] == "maximum" else value <= old for value in now)


if __name__ == "__main__":
    for name, part in PARTS.items():
        lines = sorted(recorded(name) | set(part()))
        (RECORDS / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
