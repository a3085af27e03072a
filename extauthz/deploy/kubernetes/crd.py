"""The Tenant CRD, from the configuration's schema.

The API server must hand the service what was written, since a dropped key can widen an `allow` rule. So the
schema keeps unknown keys and nulls, adds no default, and requires nothing that could be inherited. It refuses
what is plainly of the wrong type; the service judges the rest, and says so in the status.
"""

from extauthz.config.schema.settings import API_VERSION, TenantSpec
from extauthz.deploy.manifests import Object
from extauthz.deploy.yaml_text import to_yaml

_KEEP_UNKNOWN = {"x-kubernetes-preserve-unknown-fields": True}
_CARRIED_OVER = ("enum", "pattern", "minimum", "maximum")
_READY, _PROVISIONED, _ROUTED = (
    f'.status.conditions[?(@.type=="{name}")]' for name in ("Ready", "Provisioned", "Routed")
)


def render_crd() -> str:
    return "# Made by `extauthz render crd`.\n" + to_yaml([tenant_crd()])


def tenant_crd() -> Object:
    group, version = API_VERSION.split("/")
    source = TenantSpec.model_json_schema()
    spec = _structural(source, source["$defs"]) | {"description": "An entry of the configuration's tenants."}
    del spec["nullable"]
    schema = {
        "type": "object",
        "description": "A customer of the platform: its login, its modules and its rules.",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {
                "type": "object",
                "properties": {"name": {"type": "string", "maxLength": 63, "pattern": "^[^.]+$"}},
            },
            "spec": spec,
            "status": _status(),
        },
    }
    columns = [
        {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
        {"name": "Reason", "type": "string", "jsonPath": f"{_READY}.reason"},
        {"name": "Provisioned", "type": "string", "jsonPath": f"{_PROVISIONED}.status"},
        {"name": "Routed", "type": "string", "jsonPath": f"{_ROUTED}.status"},
        {"name": "Route-Reason", "type": "string", "jsonPath": f"{_ROUTED}.reason"},
        {"name": "State", "type": "string", "jsonPath": ".spec.state"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message"},
        {"name": "Routing", "type": "string", "jsonPath": f"{_ROUTED}.message", "priority": 1},
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"tenants.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {
                "kind": "Tenant",
                "listKind": "TenantList",
                "plural": "tenants",
                "singular": "tenant",
                "shortNames": ["exzt"],  # Capsule's resource is called tenants too
            },
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def _structural(node: Object, definitions: Object) -> Object:
    described = {"description": node["description"]} if "description" in node else {}
    return described | _shape(node, definitions) | {"nullable": True}


def _shape(node: Object, definitions: Object) -> Object:
    if "$ref" in node:
        return _shape(definitions[node["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in node:
        choices = [each for each in node["anyOf"] if each.get("type") != "null"]
        return _shape(choices[0], definitions) if len(choices) == 1 else _KEEP_UNKNOWN
    if "properties" in node:
        properties = {name: _structural(each, definitions) for name, each in node["properties"].items()}
        return {"type": "object", "properties": properties, **_KEEP_UNKNOWN}
    if node["type"] == "object":
        values = _structural(node["additionalProperties"], definitions)
        if values.get("type") != "object":  # a label or a claim's value may be a number or a boolean
            return {"type": "object", **_KEEP_UNKNOWN}
        return {"type": "object", "additionalProperties": values}
    if node["type"] == "array":
        items = _structural(node["items"], definitions)
        # One word stands for a list of one, and a structural schema cannot say "either".
        return {"type": "array", "items": items} if items.get("type") == "object" else _KEEP_UNKNOWN
    if node["type"] == "string" and "minLength" in node:  # free text, such as a numeric client id
        return {"x-kubernetes-int-or-string": True}
    return {"type": node["type"]} | {key: node[key] for key in _CARRIED_OVER if key in node}


def _status() -> Object:
    text = {"type": "string"}
    condition = {
        "type": "object",
        "required": ["type", "status"],
        "properties": {
            **dict.fromkeys(("type", "status", "reason", "message"), text),
            "lastTransitionTime": text | {"format": "date-time"},
            "observedGeneration": {"type": "integer", "format": "int64"},
        },
    }
    # The service and the controller each write their own conditions, and a map keeps the other's.
    keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    return {"type": "object", "properties": {"conditions": {"type": "array", "items": condition, **keyed}}}
