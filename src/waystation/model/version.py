"""The product's name and version, as peers and operators see them."""

from typing import Final

PRODUCT: Final = "Waystation"
VERSION: Final = "0.1.0"
