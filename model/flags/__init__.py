"""The flags that say when an image is unlike the training images."""
