from cdeeponet import hookimpl


@hookimpl
def cdeeponet_models() -> dict[str, str]:
    return {"pod": "cdeeponet_pod.model:POD"}


@hookimpl
def cdeeponet_operators() -> dict[str, str]:
    return {"pod": "cdeeponet_pod.operator:PODOperator"}
