"""Offers each class by reference, so that it is imported only when its name is used."""

from cdeeponet import hookimpl


@hookimpl
def cdeeponet_scores() -> dict[str, str]:
    return {"relative": "cdeeponet_example.score:Relative"}


@hookimpl
def cdeeponet_problems() -> dict[str, str]:
    return {"cooling": "cdeeponet_example.problem:Cooling"}


@hookimpl
def cdeeponet_models() -> dict[str, str]:
    return {"concatenated": "cdeeponet_example.model:Concatenated"}


@hookimpl
def cdeeponet_heads() -> dict[str, str]:
    return {"laplace": "cdeeponet_example.head:Laplace"}
