"""Generate a call to every public function of the `no_std` crate, from rustdoc's description of it."""

import json
import os
import subprocess
from collections.abc import Iterator
from typing import Any

from binary import M4F, ROOT, TARGET_DIRECTORY

Json = Any
# Of other crates' traits, those whose implementations can contain logic. `core::fmt` itself can panic.
FOREIGN_TRAITS = {"Default", "From", "TryFrom", "Iterator", "IntoIterator", "PartialEq", "Clone"}


def load_rustdoc_json() -> Json:
    """rustdoc's JSON output is unstable and needs RUSTC_BOOTSTRAP. The proof itself is built without it."""
    command = ["cargo", "rustdoc", "--quiet", "--manifest-path", "../Cargo.toml", "--lib", "--target", M4F]
    command += ["--target-dir", str(TARGET_DIRECTORY / "interface"), "-Zunstable-options", "--output-format", "json"]
    subprocess.run([*command, "--", "-Awarnings"], cwd=ROOT, env=os.environ | {"RUSTC_BOOTSTRAP": "1"}, check=True)
    return json.loads((TARGET_DIRECTORY / "interface" / M4F / "doc/thinrank.json").read_text())


def split_variant(value: Json) -> tuple[str, Json]:
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


class Interface:
    def __init__(self, description: Json) -> None:
        self.items = {int(key): item for key, item in description["index"].items()}
        self.paths: dict[int, str] = {}
        self.visit_module(description["root"], "thinrank")

    def visit_module(self, module: int, path: str) -> None:
        for key in self.items[module]["inner"]["module"]["items"]:
            name = self.items[key]["name"]
            if export := self.items[key]["inner"].get("use"):
                key, name = export["id"], export["name"]
                if export["is_glob"]:
                    self.visit_module(key, path)
                    continue
            if key in self.items and key not in self.paths:
                self.paths[key] = f"{path}::{name}"
                if "module" in self.items[key]["inner"]:
                    self.visit_module(key, self.paths[key])

    def format_path(self, path: Json, bindings: dict[str, str]) -> str:
        generic_args = (path["args"] or {}).get("angle_bracketed", {}).get("args", [])
        arguments = [
            self.format_type(a["type"], bindings) if "type" in a else "4" for a in generic_args if "lifetime" not in a
        ]
        name = self.paths.get(path["id"], path["path"].split("::")[-1])
        return f"{name}<{', '.join(arguments)}>" if arguments else str(name)

    def format_type(self, type_json: Json, bindings: dict[str, str]) -> str:
        kind, inner = split_variant(type_json)
        match kind:
            case "generic":
                return bindings.get(inner, "_")
            case "primitive":
                return str(inner)
            case "resolved_path":
                return self.format_path(inner, bindings)
            case "borrowed_ref":
                return ("&mut " if inner["is_mutable"] else "&") + self.format_type(inner["type"], bindings)
            case "slice":
                return f"[{self.format_type(inner, bindings)}]"
            case "tuple":
                return "(" + "".join(f"{self.format_type(part, bindings)}, " for part in inner) + ")"
            case "impl_trait":
                return self.select_type(inner, bindings)
        return "_"

    def select_type(self, bounds: Json, bindings: dict[str, str]) -> str:
        """A type that meets the bounds, or a closure."""
        for trait in (bound["trait_bound"]["trait"] for bound in bounds if "trait_bound" in bound):
            name, arguments = trait["path"].split("::")[-1], split_variant(trait["args"] or "none")[1]
            if name == "Into":
                return self.format_type(arguments["args"][0]["type"], bindings)
            if name in ("Fn", "FnMut", "FnOnce"):
                names = "".join(f"a{i}, " for i in range(len(arguments["inputs"])))
                return f"|{names}| {{ core::hint::black_box(({names})); opaque_value() }}"
            if name.endswith("Iterator"):
                item_type = arguments["constraints"][0]["binding"]["equality"]["type"]
                return f"UserImpl<{self.format_type(item_type, bindings)}>"
            if trait["id"] in self.paths and name != "Real":
                return "UserImpl<T>"
        return "T"

    def bind_generics(self, generics: Json, outer: dict[str, str]) -> dict[str, str]:
        bindings = dict(outer)
        clauses = [clause["bound_predicate"] for clause in generics["where_predicates"] if "bound_predicate" in clause]
        for parameter in generics["params"]:
            name, (kind, inner) = parameter["name"], split_variant(parameter["kind"])
            if kind == "const":
                bindings[name] = "4"
            elif kind == "type" and not inner["is_synthetic"]:
                where_bounds = [bound for c in clauses if c["type"] == {"generic": name} for bound in c["bounds"]]
                bindings[name] = self.select_type(inner["bounds"] + where_bounds, bindings)
        return bindings

    def format_call(self, path: str, function: Json, outer: dict[str, str]) -> str:
        bindings = self.bind_generics(function["generics"], outer)
        type_arguments = ["_" if kind.startswith("|") else kind for name, kind in bindings.items() if name not in outer]
        arguments = []
        for _, type_json in function["sig"]["inputs"]:
            kind = self.format_type(type_json, bindings)
            has_impl_trait = "impl_trait" in json.dumps(type_json)
            arguments.append(
                kind if "|" in kind else f"opaque_value::<{kind}>()" if has_impl_trait else "opaque_value()"
            )
        call = f"{path}::<{', '.join(type_arguments)}>({', '.join(arguments)})"
        returned = json.dumps((function["sig"]["output"] or {}).get("impl_trait"))
        return f"{call}.for_each(|item| force_evaluation(|| item))" if "Iterator" in returned else call

    def list_method_calls(self, block: Json) -> Iterator[tuple[str, str]]:
        trait, keys = block["trait"], block["items"]
        if block["is_synthetic"] or block["blanket_impl"]:
            return
        bindings = self.bind_generics(block["generics"], {})
        owner = self.format_type(block["for"], bindings)
        if trait:
            if trait["id"] in self.paths:
                keys = self.items[trait["id"]]["inner"]["trait"]["items"]
            elif trait["path"].split("::")[-1] not in FOREIGN_TRAITS:
                return
            owner += f" as {self.format_path(trait, bindings)}"
        for item in (self.items[key] for key in keys):
            if function := item["inner"].get("function"):
                path = f"<{owner}>::{item['name']}"
                yield path, self.format_call(path, function, bindings)

    def list_calls(self) -> dict[str, str]:
        """Each function's name, and an expression that calls it with opaque arguments."""
        calls = {}
        for key, path in self.paths.items():
            kind, inner = split_variant(self.items[key]["inner"])
            if kind == "function":
                calls[path] = self.format_call(path, inner, {})
            elif kind in ("struct", "enum", "trait"):
                for block in inner["implementations" if kind == "trait" else "impls"]:
                    calls.update(self.list_method_calls(self.items[block]["inner"]["impl"]))
        return {name.replace("thinrank::", ""): call for name, call in sorted(calls.items())}


def generate_program(calls: list[str]) -> str:
    lines = ["#[allow(unused_imports)]", "use proof::{UserImpl, force_evaluation, opaque_value};"]
    for index, call in enumerate(calls):
        lines.append(f"#[unsafe(no_mangle)] fn entry_{index}() {{ force_evaluation(|| {call}) }}")
    references = "".join(f"core::hint::black_box(entry_{index} as fn());\n" for index in range(len(calls)))
    return "\n".join([*lines, f"fn reference_all_entries() {{\n{references}}}\n"])
