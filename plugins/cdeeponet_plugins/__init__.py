"""The built-in plugins. They register like anyone's, and use only the public API."""

from cdeeponet import hookimpl


def _offer(package: str, classes: dict[str, str]) -> dict[str, str]:
    return {name: f"{__name__}.{package}{reference}" for name, reference in classes.items()}


@hookimpl
def cdeeponet_models() -> dict[str, str]:
    return _offer("models.", {"deeponet": "deeponet:DeepONet", "spread": "spread:Spread"})


@hookimpl
def cdeeponet_heads() -> dict[str, str]:
    return _offer(
        "heads.", {"point": "point:Point", "scale": "gaussian:Scale", "prob": "gaussian:Prob"}
    )


@hookimpl
def cdeeponet_scores() -> dict[str, str]:
    return _offer("scores:", {"residual": "Residual", "normalized": "Normalized"})


@hookimpl
def cdeeponet_problems() -> dict[str, str]:
    return _offer("problems.", {"pendulum": "pendulum:Pendulum"})
