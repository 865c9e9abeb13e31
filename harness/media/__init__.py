"""Video, audio, faces and features by frame index, and their cache. Nothing here imports torch."""
