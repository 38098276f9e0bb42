"""The methods in plain NumPy. They share the core's draws and none of its arithmetic.

The same loop carries out `Custom` methods, for which the core does evaluate the operator.
"""

from extragrad.reference.engine import ReferenceEngine

__all__ = ["ReferenceEngine"]
