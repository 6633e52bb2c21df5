"""What the problems that are solved by finite elements share."""

from typing import Any

from cdeeponet import SettingsError


def finite_elements() -> Any:
    """The module `skfem`, which only an extra installs."""
    try:
        import skfem
    except ImportError as error:
        raise SettingsError(
            "This problem needs scikit-fem, from the 'meshes' extra of cdeeponet. "
            "Install it with: pip install scikit-fem"
        ) from error
    return skfem
