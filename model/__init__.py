"""The model: backbones, preprocessing, pooling, heads, explanations, flags and signatures."""
