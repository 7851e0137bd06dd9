"""The built-in example: a schematic eye, traced to Zernike coefficients. Lengths are in mm and angles in degrees."""
