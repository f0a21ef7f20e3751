from .tangent import GeometricTangent as GeometricTangent
