"""Triangle meshes for the 3D scene, generated with NumPy and no OpenGL."""
