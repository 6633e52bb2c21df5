"""The built-in plugins. They register like anyone's, and use only the public API."""

from cdeeponet import hookimpl


def _offer(package: str, classes: dict[str, str]) -> dict[str, str]:
    return {name: f"{__name__}.{package}{reference}" for name, reference in classes.items()}


@hookimpl
def cdeeponet_models() -> dict[str, str]:
    return _offer(
        "models.",
        {
            "auto": "auto:Auto",
            "kernel": "kernel:Kernel",
            "gp": "gp:GP",
            "coordinate": "coordinate:Coordinate",
            "local": "local:Local",
            "unet": "unet:UNet",
            "spectral": "spectral:Spectral",
            "stepper": "stepper:Stepper",
            "mesh": "mesh:MeshModel",
            "reference": "reference:Reference",
            "deeponet": "deeponet:DeepONet",
            "exdeeponet": "levels:ExDeepONet",
            "mlp": "levels:MLP",
            "multifidelity": "multifidelity:MultiFidelity",
        },
    )


@hookimpl
def cdeeponet_operators() -> dict[str, str]:
    of_the_core = {
        "blend": "cdeeponet.operators.blend:Blend",
        "forecast": "cdeeponet.operators.forecast:Forecast",
        "given": "cdeeponet.operators.given:Given",
        "wrapped": "cdeeponet.operators.wrapped:Wrapped",
        "reference": "cdeeponet.operators.reference:OnReferenceMesh",
        "network": "cdeeponet.networks.network_operator:NetworkOperator",
        "spread": "cdeeponet.networks.spread:SpreadOperator",
    }
    return of_the_core | _offer(
        "",
        {
            "kernel": "models.kernel_operator:KernelOperator",
            "gp": "models.gp_operator:GPOperator",
            "coordinate": "models.coordinate_operator:CoordinateOperator",
            "trend": "models.trend:TrendOperator",
            "ensemble": "heads.ensemble:EnsembleOperator",
        },
    )


@hookimpl
def cdeeponet_heads() -> dict[str, str]:
    return _offer(
        "heads.",
        {
            "point": "point:Point",
            "scale": "scale:Scale",
            "prob": "prob:Prob",
            "quantile": "quantile:Quantile",
            "bayesian": "bayesian:Bayesian",
            "ensemble": "ensemble:Ensemble",
        },
    )


@hookimpl
def cdeeponet_scores() -> dict[str, str]:
    return _offer("scores:", {"residual": "Residual", "normalized": "Normalized", "cqr": "CQR"})


@hookimpl
def cdeeponet_problems() -> dict[str, str]:
    return _offer(
        "problems.",
        {
            "pendulum": "pendulum:Pendulum",
            "diffusion": "diffusion:Diffusion",
            "diffusion-2d": "diffusion:Diffusion2D",
            "burgers": "burgers:Burgers",
            "jump": "jump:Jump",
            "oco2": "oco2:OCO2",
            "darcy-85": "published:Darcy85",
            "burgers-256": "published:Burgers256",
            "plate": "plate:Plate",
            "blade": "blade:Blade",
        },
    )


@hookimpl
def cdeeponet_studies() -> dict[str, str]:
    return _offer(
        "studies.",
        {
            "pendulum": "tables:Pendulum",
            "diffusion": "tables:Diffusion",
            "diffusion-2d": "tables:Diffusion2D",
            "burgers": "tables:Burgers",
            "jump": "tables:Jump",
            "oco2": "slides:OCO2",
            "darcy-85": "published:Darcy85",
            "burgers-256": "published:Burgers256",
            "physics": "slides:PhysicsInformed",
        },
    )
