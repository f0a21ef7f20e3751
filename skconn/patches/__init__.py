"""From 4-D images to scans, through random patches of grey matter."""

from skconn.patches.transformer import RandomPatches

__all__ = ["RandomPatches"]
